//! Server-info is read and judged as the engine does it.

use udsink_proto::{Role, ServerInfo, ServerInfoError};

fn info(language: &str, version: &str) -> ServerInfo {
    ServerInfo {
        language: language.into(),
        version: version.into(),
        minimum_numaflow_version: "1.4.0-z".into(),
        ..ServerInfo::default()
    }
}

#[test]
fn floors_depend_on_language_and_role() {
    for (language, version, accepted) in [
        ("rust", "0.1.9", [false, false, false]),
        ("rust", "0.2.0-rc1", [false, false, false]),
        ("rust", "0.2.0", [true, true, false]),
        ("rust", "0.4.0", [true, true, true]),
        ("rust", "six", [false, false, false]),
        ("go", "v0.10.1", [true, true, false]),
        ("java", "0.10.2", [true, true, true]),
        ("python", "0.9", [true, true, false]),
        ("python", "0.11.1a1", [true, true, false]),
        ("python", "0.11.1.post1", [true, true, true]),
        ("python", "0.12.0.dev3", [true, true, true]),
        ("cobol", "0.0.1", [true, true, true]),
        ("rust", "", [true, true, true]),
    ] {
        let accepts = |&role| info(language, version).check(role).is_ok();
        let verdicts: Vec<_> = Role::ALL.iter().map(accepts).collect();
        assert_eq!(verdicts, accepted, "{language} {version}");
    }
}

#[test]
fn an_unreadable_engine_floor_is_refused() {
    let mut info = info("rust", "0.6.0");
    info.minimum_numaflow_version = "latest".into();
    let error = info.check(Role::Primary).unwrap_err().to_string();
    assert!(error.contains("minimum_numaflow_version"), "{error}");
}

#[test]
fn the_marker_must_be_the_very_end() {
    let info = info("rust", "0.6.0");
    assert_eq!(ServerInfo::parse(info.encode().as_bytes()).unwrap(), info);
    assert!(matches!(
        ServerInfo::parse(format!("{}\n", info.encode()).as_bytes()),
        Err(ServerInfoError::Unterminated)
    ));
}
