package pgstore

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// definitionSQL gives all that is evaluated when a row is inserted into the table
// $1, as the server's expression trees. What is no expression and could tell one
// statement from several appears as a node of a made-up kind.
//
// Foreign keys are internal triggers. They are safe unless a table can refer to
// itself, where a later row could satisfy an earlier one; so can a partition,
// through its parent. Types that users made have an oid of 16384 or more.
const definitionSQL = `SELECT coalesce(string_agg(part, ' ' ORDER BY part COLLATE "C"), '{MISSING') FROM pg_class c, LATERAL (
	SELECT CASE WHEN relkind = 'r' AND NOT (relispartition OR relhasrules OR relrowsecurity) THEN '' ELSE '{TABLE' END
	UNION ALL SELECT '{TRIGGER' FROM pg_trigger WHERE tgrelid = c.oid AND (NOT tgisinternal OR tgconstrrelid = c.oid)
	UNION ALL SELECT adbin::text FROM pg_attrdef WHERE adrelid = c.oid
	UNION ALL SELECT conbin::text FROM pg_constraint WHERE conrelid = c.oid
	UNION ALL SELECT concat(indexprs, indpred) FROM pg_index WHERE indrelid = c.oid
	UNION ALL SELECT (SELECT CASE
			WHEN typtype = 'd' AND typbasetype < 16384 THEN concat(typdefaultbin,
				(SELECT string_agg(conbin::text, ' ' ORDER BY oid) FROM pg_constraint WHERE contypid = t.oid))
			WHEN typelem = 0 AND typtype IN ('b', 'e') THEN ''
			WHEN (SELECT typtype FROM pg_type WHERE oid = t.typelem) IN ('b', 'e') THEN ''
			ELSE '{TYPE' END FROM pg_type t WHERE t.oid = atttypid)
		FROM pg_attribute WHERE attrelid = c.oid AND atttypid >= 16384
) AS parts (part) WHERE c.oid = to_regclass($1)`

// sameDefinitionSQL fails unless the definition is still $2.
const sameDefinitionSQL = "SELECT inorder_require((" + definitionSQL + ") = $2, '" + codeAltered + "', 'a table was altered')"

// unsafeFunctionsSQL counts those of the functions $1 that might read a table or
// the start of the statement. What users wrote counts, whatever it is labelled.
const unsafeFunctionsSQL = `SELECT count(*) FROM pg_proc p JOIN pg_language l ON l.oid = prolang
	WHERE p.oid = ANY (string_to_array($1, ' ')::oid[])
		AND NOT ((p.oid < 16384 OR lanname IN ('c', 'internal')) AND (provolatile = 'i' OR proname IN (
			'nextval', 'now', 'transaction_timestamp', 'clock_timestamp', 'random',
			'gen_random_uuid', 'uuidv4', 'uuidv7', 'uuid_generate_v1', 'uuid_generate_v1mc', 'uuid_generate_v4',
			'txid_current', 'pg_current_xact_id', 'current_setting', 'concat', 'concat_ws', 'textanycat', 'anytextcat',
			'date', 'timestamp', 'timestamptz', 'timezone', 'date_trunc', 'date_part', 'extract', 'to_char',
			'timestamptz_pl_interval', 'timestamptz_mi_interval')))`

var (
	treeNode     = regexp.MustCompile(`\{(\w+)`)
	treeFunction = regexp.MustCompile(`:(?:op)?funcid (\d+)`)
	// safeNodes compute only from the row, constants and the functions they name.
	safeNodes = strings.Fields(`CONST VAR FUNCEXPR OPEXPR SCALARARRAYOPEXPR DISTINCTEXPR NULLIFEXPR BOOLEXPR NULLTEST
		BOOLEANTEST CASEEXPR CASEWHEN CASETESTEXPR CASE WHEN COALESCEEXPR COALESCE MINMAXEXPR MINMAX ARRAYEXPR ARRAY
		ARRAYCOERCEEXPR RELABELTYPE COERCEVIAIO COLLATEEXPR COLLATE COERCETODOMAINVALUE SQLVALUEFUNCTION`)
)

// isMergeable reports whether a table of this definition is known to treat an
// INSERT of several rows exactly as it does one for each.
func isMergeable(ctx context.Context, conn *pgx.Conn, definition string) (bool, error) {
	for _, node := range treeNode.FindAllStringSubmatch(definition, -1) {
		if !slices.Contains(safeNodes, node[1]) {
			return false, nil
		}
	}
	var functions []string
	for _, function := range treeFunction.FindAllStringSubmatch(definition, -1) {
		functions = append(functions, function[1])
	}
	var unsafe int
	err := conn.QueryRow(ctx, unsafeFunctionsSQL, strings.Join(functions, " ")).Scan(&unsafe)
	return err == nil && unsafe == 0, err
}
