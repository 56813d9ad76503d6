"""Prints the pods that Numaflow 1.8.2 or later would create for the objects on stdin.

The input is the JSON that kubectl prints. The pods have what a manifest can set and admission looks
at: security contexts, resources, ports, variables and volumes.
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

DEFAULT_RESOURCES = {"requests": {"cpu": "100m", "memory": "128Mi"}}


def own_container(name: str, template: Json) -> Json:
    """One of Numaflow's containers, with the manifest's template for it."""
    fields = ("securityContext", "resources", "env", "envFrom")
    given = {field: template[field] for field in fields if field in template}
    return {"name": name, "image": "numaflow", "resources": DEFAULT_RESOURCES} | given


def pod(name: str, template: Json, main: Json, init: list[Json]) -> Json:
    spec = {
        "securityContext": template.get("securityContext"),
        "volumes": template.get("volumes"),
        "initContainers": init,
        "containers": [main],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def sidecars(vertex: Json) -> Iterator[Json]:
    # The monitor takes only the security context from the engine's template.
    security = vertex.get("containerTemplate", {}).get("securityContext")
    yield own_container("monitor", {"securityContext": security})
    primary = vertex.get("sink", {})
    sinks = {
        "udsink": primary,
        "fb-udsink": primary.get("fallback", {}),
        "ons-udsink": primary.get("onSuccess", {}),
    }
    for name, sink in sinks.items():
        if "udsink" in sink:
            yield {"name": name} | sink["udsink"]["container"]


def engine(template: Json) -> Json:
    return own_container("numa", template.get("containerTemplate", {}))


def init_container(template: Json) -> Json:
    return own_container("init", template.get("initContainerTemplate", {}))


def vertex_pod(name: str, vertex: Json, init: list[Json]) -> Json:
    native = [sidecar | {"restartPolicy": "Always"} for sidecar in sidecars(vertex)]
    return pod(name, vertex, engine(vertex), init + native)


def mono_vertex_pods(name: str, spec: Json) -> Iterator[Json]:
    yield vertex_pod(f"{name}-mv-0", spec, [])
    daemon = spec.get("daemonTemplate", {})
    yield pod(f"{name}-mv-daemon", daemon, engine(daemon), [])


def pipeline_pods(name: str, spec: Json) -> Iterator[Json]:
    templates = spec.get("templates", {})
    for own in spec["vertices"]:
        vertex = templates.get("vertex", {}) | own
        yield vertex_pod(f"{name}-{vertex['name']}-0", vertex, [init_container(vertex)])
    daemon = templates.get("daemon", {})
    yield pod(f"{name}-daemon", daemon, engine(daemon), [init_container(daemon)])
    # The jobs that create and delete the buffers get no resources by default.
    job = templates.get("job", {})
    main = own_container("numa", {"resources": {}} | job.get("containerTemplate", {}))
    yield pod(f"{name}-job", job, main, [])


if __name__ == "__main__":
    printed = json.load(sys.stdin)
    builders = {"MonoVertex": mono_vertex_pods, "Pipeline": pipeline_pods}
    for item in printed.get("items", [printed]):
        if build := builders.get(item["kind"]):
            for built in build(item["metadata"]["name"], item["spec"]):
                print(json.dumps(built))
