#!/usr/bin/env bash
# Runs Apache Kafka and its tools with nothing but Java 17+ and Maven.
set -euo pipefail

version=4.4.0
home=${INORDER_KAFKA_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/inorder/kafka-$version}

# Turns from the tools' release to the broker's.
use_broker() {
	if [[ ${INORDER_KAFKA_VERSION:-$version} != "$version" ]]; then
		version=$INORDER_KAFKA_VERSION home=$home/$INORDER_KAFKA_VERSION
	fi
}

usage() {
	cat <<USAGE
usage: scripts/kafka.sh COMMAND [ARGUMENT...]

  fetch                 download Kafka $version from Maven Central, once, and make it quick to start
  fetched               succeed if that has been done
  run [OPTION...]       run one KRaft node on 127.0.0.1, in the foreground
    --port N              for clients (9092)
    --controller-port N   for the controller (the client port plus one)
    --only controller     be the controller of a cluster, and no broker
    --only N              be broker N (0 to 99) of the cluster at --controller-port
    --dir DIR             for the data, kept between runs ($home/data-PORT)
    --topic NAME          create it, with one partition, once the broker is up; may be repeated
    --set KEY=VALUE       a broker setting; may be repeated; listeners are added
  topics | consumer-groups | configs | console-producer | console-consumer | delete-records
                        Kafka's tool of that name, with its usual arguments

INORDER_KAFKA_VERSION picks another release for the broker; INORDER_KAFKA_HOME moves
the download; KAFKA_HEAP_OPTS sizes the broker's heap.
USAGE
}

die() {
	echo "kafka.sh: $*" >&2
	exit 1
}

need() { command -v "$1" >/dev/null || die "$1 is not on PATH"; }

dependency() {
	echo "<dependency><groupId>$1</groupId><artifactId>$2</artifactId><version>$3</version></dependency>"
}

fetch() {
	[[ -d $home/libs ]] && return
	need mvn
	mkdir -p "$home"
	work=$(mktemp -d "$home/fetch.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cat >"$work/pom.xml" <<POM
<project>
<modelVersion>4.0.0</modelVersion>
<groupId>local</groupId><artifactId>kafka</artifactId><version>0</version>
<dependencies>
$(dependency org.apache.kafka kafka_2.13 $version)
$(dependency org.apache.kafka kafka-tools $version)
$(dependency org.apache.logging.log4j log4j-slf4j-impl 2.25.5)
</dependencies>
</project>
POM
	echo "kafka.sh: fetching Kafka $version into $home" >&2
	mvn --batch-mode --quiet --file "$work/pom.xml" -DoutputDirectory="$work/libs" \
		org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies >&2
	# The directory appears whole or not at all.
	[[ -d $home/libs ]] || mv "$work/libs" "$home/libs"
	rm -rf "$work"
}

# Sets the array $java to a command line that lacks only a class, and $classes to this Java's archive.
prepare() {
	need java
	fetch
	java=(java -XX:+UseSerialGC -XX:-UsePerfData -cp "$home/libs/*"
		"-Dlog4j2.level=WARN")
	classes=$home/classes-$(java -version 2>&1 | cksum | cut -d' ' -f1).jsa
	[[ ! -f $classes ]] || java+=("-XX:SharedArchiveFile=$classes" '-Xlog:cds*=off')
}

tool() {
	prepare
	exec "${java[@]}" -XX:TieredStopAtLevel=1 "org.apache.kafka.tools.$1" "${@:2}"
}

listening() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# Runs beside the broker, which has this script's process id.
create_topics() {
	local topic
	until listening "$1"; do
		kill -0 $$ 2>/dev/null || return 0
		sleep 0.5
	done
	for topic in "${@:2}"; do
		(tool TopicCommand --bootstrap-server "127.0.0.1:$1" --create --if-not-exists --topic "$topic") >&2
	done
	echo "kafka.sh: ready, with ${*:2}" >&2
}

run() {
	local port=9092 controller='' dir='' settings='' listeners='' only='' topics=()
	while (($#)); do
		(($# > 1)) || die "$1 needs a value"
		case $1 in
		--port) port=$2 ;;
		--controller-port) controller=$2 ;;
		--only) only=$2 ;;
		--dir) dir=$2 ;;
		--topic) topics+=("$2") ;;
		--set) if [[ $2 == listeners=* ]]; then listeners+=,${2#*=}; else settings+=$2$'\n'; fi ;;
		*) die "run has no option $1" ;;
		esac
		shift 2
	done
	use_broker
	[[ $port =~ ^[1-9][0-9]*$ ]] || die "--port must be a number, not '$port'"
	controller=${controller:-$((port + 1))}
	dir=${dir:-$home/data-$port}
	local roles node voter=100 cluster=aW5vcmRlci1sb2NhbC0wMQ
	local clients=PLAINTEXT://127.0.0.1:$port quorum=CONTROLLER://127.0.0.1:$controller
	case $only in
	'') roles=broker,controller node=1 voter=1 listeners=$clients,$quorum$listeners ;;
	controller) roles=controller node=$voter listeners=$quorum port=$controller ;;
	[0-9] | [1-9][0-9]) roles=broker node=$only listeners=$clients$listeners ;;
	*) die "--only must be 'controller' or a broker's number, not '$only'" ;;
	esac
	! listening "$port" || die "port $port is in use; choose another with --port"
	prepare
	mkdir -p "$dir"
	cd "$dir"
	cat >server.properties <<PROPERTIES
process.roles=$roles
node.id=$node
controller.quorum.voters=$voter@127.0.0.1:$controller
controller.listener.names=CONTROLLER
listeners=$listeners
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
log.dirs=log
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
log.cleaner.dedupe.buffer.size=8388608
$settings
PROPERTIES
	if [[ ! -f log/meta.properties && $roles == broker ]]; then
		# A broker learns the rest from the controller, which saves starting Java twice.
		mkdir -p log
		printf 'version=1\ncluster.id=%s\nnode.id=%s\n' "$cluster" "$node" >log/meta.properties
	elif [[ ! -f log/meta.properties && -d $home/formatted && $settings != *log.dir* && $settings != *unstable.* ]]; then
		mkdir -p log
		cp -R "$home/formatted/." log
		sed "s/^node.id=.*/node.id=$node/" "$home/formatted/meta.properties" >log/meta.properties
	elif [[ ! -f log/meta.properties ]]; then
		"${java[@]}" -XX:TieredStopAtLevel=1 kafka.tools.StorageTool format \
			--config server.properties --cluster-id "$cluster" >&2
		[[ -z ${keep_formatted:-} ]] || cp -R log "$keep_formatted"
	fi
	read -ra heap <<<"${KAFKA_HEAP_OPTS:--Xms128m -Xmx512m}"
	echo "kafka.sh: starting on 127.0.0.1:$port with data in $dir" >&2
	if ((${#topics[@]})); then create_topics "$port" "${topics[@]}" & fi
	exec "${java[@]}" "${heap[@]}" kafka.Kafka server.properties
}

# Runs a broker once, and keeps what every start would otherwise make again:
# the formatted directory, and an archive of the classes that Java loaded.
rehearse() {
	prepare
	[[ ! -f $classes ]] || return 0
	local port=$((23000 + RANDOM % 4000 * 2)) deadline=$((SECONDS + 300))
	while listening $port || listening $((port + 1)); do ((port += 2)); done
	work=$(mktemp -d "$home/rehearsal.XXXXXX") broker=''
	trap '[[ -z $broker ]] || kill -9 "$broker" 2>/dev/null; rm -rf "$work"' EXIT
	echo "kafka.sh: starting Kafka once, on 127.0.0.1:$port" >&2
	keep_formatted=$work/formatted KAFKA_HEAP_OPTS="-Xmx512m -XX:TieredStopAtLevel=1 -XX:ArchiveClassesAtExit=classes.jsa" \
		run --port $port --dir "$work" >"$work/output" 2>&1 &
	broker=$!
	until listening $port; do
		kill -0 "$broker" 2>/dev/null && ((SECONDS < deadline)) || return 1
		sleep 0.2
	done
	local topic=(--bootstrap-server "127.0.0.1:$port" --topic rehearsal)
	{
		"$0" topics "${topic[@]}" --create &&
			echo event | "$0" console-producer "${topic[@]}" &&
			"$0" console-consumer "${topic[@]}" --from-beginning --max-messages 1 --timeout-ms 60000
	} >>"$work/output" 2>&1 || return 1
	kill "$broker"
	wait "$broker" || true
	broker=''
	[[ -d $home/formatted ]] || mv "$work/formatted" "$home/formatted"
	mv "$work/classes.jsa" "$classes"
}

command=${1:-}
(($#)) && shift
case $command in
fetch)
	fetch
	use_broker
	fetch
	rehearse || echo "kafka.sh: that did not work; Kafka is fetched, but will start more slowly" >&2
	;;
fetched) [[ -d $home/libs ]] && use_broker && [[ -d $home/libs ]] ;;
run) run "$@" ;;
topics) tool TopicCommand "$@" ;;
consumer-groups) tool consumer.group.ConsumerGroupCommand "$@" ;;
configs) tool ConfigCommand "$@" ;;
console-producer) tool ConsoleProducer "$@" ;;
console-consumer) tool consumer.ConsoleConsumer "$@" ;;
delete-records) tool DeleteRecordsCommand "$@" ;;
help | -h | --help) usage ;;
*)
	usage >&2
	exit 2
	;;
esac
