"""Checks a file of events, one on each line, against the OCSF version that each names."""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

OTHER = 99

events = [json.loads(line) for line in Path(sys.argv[1]).read_text("utf-8").splitlines()]
(version,) = {event["metadata"]["version"] for event in events}
ocsf = get_ocsf_schema(version=version)
schemas = OcsfJsonSchemaEmbedded(ocsf)
faults = set()
for event in events:
    name = schemas.lookup_class_name_from_uid(class_uid=event["class_uid"])
    validator = Draft202012Validator(schemas.get_class_schema(class_name=name, profiles=[]))
    faults |= {f"{error.json_path}: {error.message}" for error in validator.iter_errors(event)}
    # A JSON Schema cannot say these two things, which the class's documentation does.
    if event["type_uid"] != event["class_uid"] * 100 + event["activity_id"]:
        faults.add("type_uid is not made of the class and the activity")
    for field, attribute in ocsf["classes"][name]["attributes"].items():
        sibling = attribute.get("sibling")
        if sibling in event and event[field] != OTHER:
            caption = attribute["enum"][str(event[field])]["caption"]
            if event[sibling] != caption:
                faults.add(f"{sibling} is not {caption}")
if faults:
    sys.exit("\n".join(sorted(faults)))
print(len({event["metadata"]["event_code"] for event in events}), "kinds")
