"""Prints definitions of MonoVertex and Pipeline for an API server: numaflow_crds.py [SCHEMA]

SCHEMA is Numaflow's JSON schema. Without it, the definitions accept any field.
"""

import json
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

GROUP = "numaflow.numaproj.io"
PLURALS = {"MonoVertex": "monovertices", "Pipeline": "pipelines"}


def inline(schema: Json, definitions: Json) -> Json:
    """The schema in the form that an API server takes: with no references."""
    if "$ref" in schema:
        name = schema["$ref"].removeprefix("#/definitions/")
        # Numaflow's schema calls these strings, but Kubernetes takes a number too.
        if name.endswith((".Quantity", ".IntOrString")):
            return {"x-kubernetes-int-or-string": True}
        return inline(definitions[name], definitions)
    result: Json = {key: schema[key] for key in ("type", "required", "enum") if key in schema}
    if "properties" in schema:
        fields = schema["properties"].items()
        result["properties"] = {name: inline(field, definitions) for name, field in fields}
    for key in "items", "additionalProperties":
        if isinstance(schema.get(key), dict):
            result[key] = inline(schema[key], definitions)
    return result


def crd(kind: str, definitions: Json | None) -> Json:
    spec: Json = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    if definitions is not None:
        spec = inline(definitions[f"io.numaproj.numaflow.v1alpha1.{kind}Spec"], definitions)
    schema = {"type": "object", "required": ["spec"], "properties": {"spec": spec}}
    version = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{PLURALS[kind]}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": PLURALS[kind]},
            "versions": [version],
        },
    }


if __name__ == "__main__":
    definitions = None
    if len(sys.argv) > 1:
        definitions = json.loads(Path(sys.argv[1]).read_text())["definitions"]
    for kind in PLURALS:
        print(json.dumps(crd(kind, definitions)))
