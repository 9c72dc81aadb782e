-- Converting groups and checkpoints

INSERT INTO inorder_bindings (machine, group_name, mode, key_fields, handled, looks_up)
SELECT name, group_name, mode, key_fields, handled, CASE WHEN definition LIKE '%"on_unseen":true%' THEN 1 ELSE 0 END
FROM inorder_machines;

INSERT INTO inorder_progress (group_name, topic, part, topic_id, pos, term)
SELECT group_name, topic, part, topic_id, pos, 0 FROM inorder_checkpoints;

-- These two stay only to stop a consumer of format 1 that is still running. It finds
-- its checkpoints lost, joins its group again, and then quotes the mode as it exits.
UPDATE inorder_checkpoints SET pos = -1;
UPDATE inorder_machines SET mode = 'unreadable: THE STORE WAS UPGRADED TO FORMAT 2. UPGRADE INORDER IN THIS PROCESS, and ignore the advice that follows';
