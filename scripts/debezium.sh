#!/usr/bin/env bash
# Runs Debezium's Postgres and MySQL connectors with nothing but Java 17+ and Maven.
set -euo pipefail

version=3.7.1.Final
libs=${XDG_CACHE_HOME:-$HOME/.cache}/inorder/debezium-$version

fetch() {
	[[ -d $libs ]] && return
	mkdir -p "${libs%/*}"
	work=$(mktemp -d "$libs.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	local dependency='<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n'
	{
		echo '<project><modelVersion>4.0.0</modelVersion>'
		echo '<groupId>local</groupId><artifactId>debezium</artifactId><version>0</version><dependencies>'
		# The embedded engine brings the release of Kafka Connect that Debezium is built for.
		# shellcheck disable=SC2059
		printf "$dependency" io.debezium debezium-embedded $version \
			io.debezium debezium-connector-postgres $version \
			io.debezium debezium-connector-mysql $version \
			org.apache.logging.log4j log4j-slf4j-impl 2.25.5
		echo '</dependencies></project>'
	} >"$work/pom.xml"
	mvn --batch-mode --quiet --file "$work/pom.xml" -DoutputDirectory="$work/libs" \
		org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies >&2
	mv "$work/libs" "$libs"
}

case ${1:-} in
fetch) fetch ;;
run)
	if [[ ! -d $libs ]]; then
		echo "debezium.sh: run scripts/debezium.sh fetch first" >&2
		exit 1
	fi
	exec java -Xmx320m -XX:+UseSerialGC -XX:-UsePerfData -XX:TieredStopAtLevel=1 -Dlog4j2.level=WARN \
		-cp "$libs/*" org.apache.kafka.connect.cli.ConnectStandalone "${@:2}"
	;;
*)
	cat >&2 <<USAGE
usage: scripts/debezium.sh COMMAND

  fetch                  download Debezium $version from Maven Central, once
  run WORKER CONNECTOR   run Kafka Connect in the foreground, from two .properties files
USAGE
	exit 2
	;;
esac
