-- Converting groups and checkpoints

INSERT INTO inorder_bindings (machine, group_name, mode, key_fields, handled, looks_up, inherits)
SELECT name, group_name, mode, key_fields, handled, CASE WHEN definition LIKE '%"on_unseen":true%' THEN 1 ELSE 0 END, 1
FROM inorder_machines;

-- A floor may also be that of a prune, which may have taken direct transitions with it.
INSERT INTO inorder_unrecorded (machine, way)
SELECT machine, 'transition' FROM inorder_old_history WHERE seq < 0
UNION SELECT machine, 'reset' FROM inorder_old_entities WHERE epoch <> 0
UNION SELECT machine, 'old_floor' FROM inorder_old_entities WHERE floor <> -1;

INSERT INTO inorder_progress (group_name, topic, part, topic_id, pos, term)
SELECT group_name, topic, part, topic_id, pos, 0 FROM inorder_checkpoints;

-- These two stay only to stop a consumer of format 1 that is still running. It finds
-- its checkpoints lost, joins its group again, and then quotes the mode as it exits.
UPDATE inorder_checkpoints SET pos = -1;
UPDATE inorder_machines SET mode = 'unreadable: THE STORE WAS UPGRADED TO FORMAT 2. UPGRADE INORDER IN THIS PROCESS, and ignore the advice that follows';
