use std::fs;

use udsink_testkit::Example;

const BINARY: &str = env!("CARGO_BIN_EXE_example-dead-letters");

#[test]
fn each_replica_of_each_vertex_has_its_own_file() {
    let dir = tempfile::tempdir().unwrap();
    for (pod, name) in [
        (&[][..], "local.0.jsonl"),
        (
            &[
                ("NUMAFLOW_MONO_VERTEX_NAME", "shop"),
                ("NUMAFLOW_REPLICA", "2"),
            ],
            "shop.2.jsonl",
        ),
        (
            &[
                ("NUMAFLOW_PIPELINE_NAME", "shop"),
                ("NUMAFLOW_VERTEX_NAME", "orders"),
                ("NUMAFLOW_REPLICA", "0"),
            ],
            "shop.orders.0.jsonl",
        ),
    ] {
        let env = &[pod, &[("OUT_DIR", dir.path().to_str().unwrap())]].concat();
        let run = Example {
            binary: BINARY,
            env,
        }
        .run("messages.jsonl", &[]);
        assert_eq!(run.statuses(), ["success"; 3]);
        let letters = fs::read_to_string(dir.path().join(name)).expect(name);
        assert_eq!(letters.lines().count(), 3);
    }
}

#[test]
fn it_conforms() {
    let dir = tempfile::tempdir().unwrap();
    let env = &[("OUT_DIR", dir.path().to_str().unwrap())];
    Example {
        binary: BINARY,
        env,
    }
    .check("messages.jsonl", &[]);
}
