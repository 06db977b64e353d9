"""Holds events to OCSF's published schema, and reads them from an agent that writes OCSF."""

import functools

from agents import Agent
from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

# What a field of one enumeration is called beside its number.
ENUMERATIONS = {
    "activity_id": "activity_name",
    "category_uid": "category_name",
    "class_uid": "class_name",
    **{f"{name}_id": name for name in ("action", "disposition", "severity")},
}
OTHER = 99


@functools.cache
def schema_for(version, profiles):
    published = get_ocsf_schema(version=version)
    schema = OcsfJsonSchemaEmbedded(published).get_class_schema("detection_finding", list(profiles))
    return Draft202012Validator(schema), published["classes"]["detection_finding"]["attributes"]


def faults_of(finding):
    """By the version and the profiles that the finding itself names."""
    metadata = finding["metadata"]
    validator, attributes = schema_for(metadata["version"], tuple(metadata["profiles"]))
    if faults := [error.message for error in validator.iter_errors(finding)]:
        return faults
    # JSON Schema does not tie a caption to its number.
    return [
        f"{name} does not go with {number}"
        for number, name in ENUMERATIONS.items()
        if finding.get(number, OTHER) != OTHER
        and finding[name] != attributes[number]["enum"][str(finding[number])]["caption"]
    ]


class OcsfAgent(Agent):
    def line(self, *flags, config=None, **options):
        return super().line(*flags, config={"events_format": "ocsf", **(config or {})}, **options)

    def all_events(self):
        return [finding["unmapped"] for finding in super().all_events()]

    def findings(self, kind=None):
        """Each has passed the schema."""
        findings = super().all_events()
        findings = [f for f in findings if kind is None or f["finding_info"]["types"] == [kind]]
        for finding in findings:
            assert faults_of(finding) == [], finding
        return findings
