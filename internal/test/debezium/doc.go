// Package debezium checks that the manual's recipe for Debezium keeps a copy of
// a table equal to the table.
//
// The everyday test replays records that the real connectors sent. To run the
// connectors themselves, with MySQL's mysqld on PATH:
//
//	scripts/kafka.sh fetch && scripts/debezium.sh fetch
//	go test ./internal/test/debezium -live
//
// Add -update to replace the captures.
package debezium
