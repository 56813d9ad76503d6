mod volume;

use std::str::FromStr;

use udsink_proto::Role;
pub use volume::check_durable;

/// What Numaflow tells a sink container about its pod. Outside a cluster, nearly all is `None`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pod {
    /// The part that this container plays.
    pub role: Role,
    /// The Kubernetes namespace.
    pub namespace: Option<String>,
    /// The pod's name.
    pub name: Option<String>,
    /// The pod's number among its vertex's replicas, from 0.
    pub replica: Option<u32>,
    /// The pipeline's name, unless this is a MonoVertex.
    pub pipeline: Option<String>,
    /// The name of the vertex or the MonoVertex.
    pub vertex: Option<String>,
    /// The container's CPU limit, rounded up to whole cores.
    pub cpu_limit: Option<u64>,
    /// The container's CPU request, rounded up to whole cores.
    pub cpu_request: Option<u64>,
    /// The container's memory limit, in bytes.
    pub memory_limit: Option<u64>,
    /// The container's memory request, in bytes.
    pub memory_request: Option<u64>,
}

impl Pod {
    /// Reads the `NUMAFLOW_*` variables. One that is empty or does not parse is `None`.
    pub fn from_env() -> Self {
        Self {
            role: Role::from_env(),
            namespace: var("NUMAFLOW_NAMESPACE"),
            name: var("NUMAFLOW_POD"),
            replica: var("NUMAFLOW_REPLICA"),
            pipeline: var("NUMAFLOW_PIPELINE_NAME"),
            vertex: var("NUMAFLOW_VERTEX_NAME").or_else(|| var("NUMAFLOW_MONO_VERTEX_NAME")),
            cpu_limit: var("NUMAFLOW_CPU_LIMIT"),
            cpu_request: var("NUMAFLOW_CPU_REQUEST"),
            memory_limit: var("NUMAFLOW_MEMORY_LIMIT"),
            memory_request: var("NUMAFLOW_MEMORY_REQUEST"),
        }
    }
}

fn var<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    text.parse().ok()
}
