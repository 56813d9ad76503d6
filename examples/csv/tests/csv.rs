use std::fs;

use udsink_testkit::Example;

const BINARY: &str = env!("CARGO_BIN_EXE_example-csv");

#[test]
fn each_key_path_has_a_file_with_one_header_across_runs() {
    let dir = tempfile::tempdir().unwrap();
    let env = &[("OUT_DIR", dir.path().to_str().unwrap())];
    for _ in 0..2 {
        let run = Example {
            binary: BINARY,
            env,
        }
        .run("sales.jsonl", &[]);
        assert_eq!(
            run.statuses(),
            [&["success"; 4][..], &["fallback"; 2]].concat()
        );
    }
    let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
    let tea = "1,4.50,\"green, loose\"\n4,9,\"a \"\"gift\"\"\nfor Ann\"\n5,,'=1+1\n";
    assert_eq!(read("eu/tea.csv"), format!("order,price,note\n{tea}{tea}"));
    assert_eq!(
        read("us/coffee.csv"),
        "order,price\n2,12\n3,-12\n2,12\n3,-12\n"
    );
}

#[test]
fn it_conforms() {
    let dir = tempfile::tempdir().unwrap();
    let env = &[("OUT_DIR", dir.path().to_str().unwrap())];
    Example {
        binary: BINARY,
        env,
    }
    .check("sales.jsonl", &[]);
}
