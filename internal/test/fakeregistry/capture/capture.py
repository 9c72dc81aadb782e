"""Writes ../capture.json with Confluent's serializers for Python.

    pip install 'confluent-kafka[avro,json,protobuf]==2.16.2' grpcio-tools
    python capture.py

The serializers register with the client's in-memory registry. They send a Protobuf
schema as a descriptor, and a server hands it out as text, so the text is kept.
"""
import base64, datetime, decimal, json, tempfile, uuid

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from google.type import date_pb2
from grpc_tools import protoc

client = SchemaRegistryClient.new_client({"url": "mock://"})
records = {}
at = datetime.datetime(2026, 3, 1, 12, 0, 0, 250000, datetime.timezone.utc)


def keep(name, serializer, value):
    part = MessageField.KEY if "key" in name else MessageField.VALUE
    records[name] = serializer(value, SerializationContext(name.split()[0], part))


def record(name, **fields):
    return {"type": "record", "name": name, "namespace": "shop",
            "fields": [t if isinstance(t, dict) and "default" in t else {"name": n, "type": t} for n, t in fields.items()]}


def avro(schema, *references):
    return AvroSerializer(client, Schema(json.dumps(schema), "AVRO", list(references)))


def refer(name, schema, *references):
    subject = "common/" + name
    client.register_schema(subject, Schema(json.dumps(schema), "AVRO", list(references)))
    return SchemaReference(name, subject, client.get_latest_version(subject).version)


def logical(base, kind, **more):
    return {"type": base, "logicalType": kind, **more}


country = refer("shop.Country", {"type": "enum", "name": "Country", "namespace": "shop", "symbols": ["FR", "SE"]})
address = refer("shop.Address", record("Address", city="string", country="shop.Country"), country)
v1 = record("Order", seq="int", type="string", note="string")
v2 = record("Order", type="string", seq="long", ship_to={"name": "ship_to", "type": ["null", "shop.Address"], "default": None})
keep("avro key", avro({"type": "string"}), "o-1")
keep("avro long key", avro({"type": "long"}), 17)
keep("avro record key", avro(record("Key", shop="string", number="int")), {"shop": "north", "number": 17})
keep("avro bytes", avro({"type": "bytes"}), b"\x00\xff")
keep("avro 1", avro(v1), {"seq": 1, "type": "create", "note": 'é "a"\n'})
keep("avro 2", avro(v2, address), {"seq": 2, "type": "pay", "ship_to": None})
keep("avro 3", avro(v2, address), {"seq": 3, "type": "ship", "ship_to": {"city": "Umeå", "country": "SE"}})
keep("avro types", avro(record(
    "Types", ok="boolean", big="long", ratio="float", mean="double", raw="bytes",
    lines={"type": "array", "items": {"type": "map", "values": ["int", "string"]}},
    price=logical("bytes", "decimal", precision=9, scale=2),
    debt=logical("fixed", "decimal", name="Debt", size=8, precision=12, scale=4),
    id=logical("string", "uuid"), day=logical("int", "date"), clock=logical("long", "time-micros"),
    at=logical("long", "timestamp-millis"), fine=logical("long", "timestamp-micros"),
    local=logical("long", "local-timestamp-millis"))), {
    "ok": True, "big": 2**63 - 1, "ratio": 0.1, "mean": float("nan"), "raw": b"\x00\xff", "lines": [{"a": 1, "b": "x"}, {}],
    "price": decimal.Decimal("12.50"), "debt": decimal.Decimal("-0.0125"), "id": uuid.UUID(int=1), "day": at.date(),
    "clock": at.time(), "at": at, "fine": at.replace(microsecond=1), "local": at.replace(tzinfo=None)})
keep("avro bench", avro(record("Event", key="string", seq="long", type="string", time=logical("long", "timestamp-millis"), data=record(
    "Data", article="int", points="int", **{"class": "string"}, coupon=["null", "string"], total="double"))),
    {"key": "o-1", "seq": 1, "type": "create", "time": at,
     "data": {"article": 158, "points": 0, "class": "A", "coupon": "none", "total": 12.5}})

order = json.dumps({"title": "Order", "type": "object", "properties": {"seq": {"type": "integer"}, "type": {"type": "string"}}})
keep("json key", JSONSerializer('{"title": "Key", "type": "string"}', client), "o-3")
for seq, event in enumerate(["create", "pay", "ship"], 1):
    keep(f"json {seq}", JSONSerializer(order, client), {"seq": seq, "type": event})

with tempfile.TemporaryDirectory() as tmp:
    known = descriptor_pb2.FileDescriptorSet()
    for module in descriptor_pb2, any_pb2, timestamp_pb2, date_pb2, meta_pb2, decimal_pb2:
        known.file.add().ParseFromString(module.DESCRIPTOR.serialized_pb)
    open(f"{tmp}/known", "wb").write(known.SerializeToString())
    assert protoc.main(["protoc", "-I.", f"--descriptor_set_in={tmp}/known", f"-o{tmp}/out", "address.proto", "order.proto"]) == 0
    pool = descriptor_pool.Default()
    for file in descriptor_pb2.FileDescriptorSet.FromString(open(f"{tmp}/out", "rb").read()).file:
        pool.Add(file)


def message(name, **fields):
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop." + name))(**fields)


paid = message("Order", seq=2, type="pay", at=at, ship_to={"city": "Umeå"}, total={"value": b"\x04\xe2", "scale": 2},
               due={"year": 2026, "month": 3, "day": 9}, counts={"b": 2, "a": 1})
paid.extra.Pack(message("Address", city="Lyon"))
for name, value in {"key": message("Order.Key", shop="north", number=17), "1": message("Order", seq=1), "2": paid,
                    "3": message("Shipment", seq=3, type="ship", label=b"\x00\xff")}.items():
    keep("protobuf " + name, ProtobufSerializer(type(value), client), value)

answers = {}


def answer(path, schema):
    body = answers[path] = {"schema": schema.schema_str}
    if schema.schema_type != "AVRO":
        body["schemaType"] = schema.schema_type
    if schema.schema_type == "PROTOBUF":
        body["schema"] = open(descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(schema.schema_str)).name).read()
    for r in schema.references or []:
        body.setdefault("references", []).append({"name": r.name, "subject": r.subject, "version": r.version})
        answer(f"/subjects/{r.subject.replace('/', '%2F')}/versions/{r.version}", client.get_version(r.subject, r.version).schema)


for framed in records.values():
    schema_id = int.from_bytes(framed[1:5], "big")
    answer(f"/schemas/ids/{schema_id}", client.get_schema(schema_id))
with open("../capture.json", "w") as out:
    json.dump({"records": {n: base64.b64encode(r).decode() for n, r in records.items()}, "answers": answers}, out, indent=1)
    out.write("\n")
