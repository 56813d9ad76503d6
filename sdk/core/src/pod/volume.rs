//! Finds out whether a directory outlives the pod.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const ALLOW: &str = "UDSINK_ALLOW_EPHEMERAL_STORAGE";
const MOUNTS: &str = "/proc/self/mountinfo";

/// Fails if this process runs in a Numaflow pod, and what it writes to `path` would be deleted
/// with that pod.
///
/// A sink that stores messages in files calls this before it acknowledges any, so that a volume
/// that is missing from the manifest stops the sink instead of losing data. It refuses the
/// container's own file system, a tmpfs, an `emptyDir` and a `VOLUME` of the image. It cannot tell
/// a generic ephemeral volume from any other claim.
///
/// `path` need not exist yet. A pod is recognised by `KUBERNETES_SERVICE_HOST` and `NUMAFLOW_POD`,
/// and anywhere else the check always passes. An operator who means to use such storage sets
/// `UDSINK_ALLOW_EPHEMERAL_STORAGE=true` in the manifest, which is where the volume is chosen.
///
/// ```
/// # fn main() -> std::io::Result<()> {
/// # let directory = std::env::temp_dir();
/// udsink::connector::check_durable(&directory)?;
/// # Ok(()) }
/// ```
pub fn check_durable(path: &Path) -> io::Result<()> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_allowed = env::var(ALLOW).is_ok_and(|value| value.trim().eq_ignore_ascii_case("true"));
    if is_allowed || !(is_set("KUBERNETES_SERVICE_HOST") && is_set("NUMAFLOW_POD")) {
        return Ok(());
    }
    let resolved = resolve(path)?;
    let problem = match fs::read(MOUNTS) {
        Ok(mounts) => match ephemeral(&resolved, &String::from_utf8_lossy(&mounts)) {
            Some(storage) => format!("is on {storage}, so its files would be lost with the pod"),
            None => return Ok(()),
        },
        Err(error) => format!("may not outlive the pod, as {MOUNTS} is unreadable ({error})"),
    };
    Err(io::Error::other(format!(
        "{} {problem}: mount a persistent volume there, or set {ALLOW}=true if the files may \
         be lost",
        path.display()
    )))
}

/// The deepest part of `path` that exists, with its symbolic links followed.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(Path::new(".").join(path))?;
    let existing = path.ancestors().find_map(|part| part.canonicalize().ok());
    Ok(existing.unwrap_or(path))
}

/// What kind of short-lived storage `path` is on, if it is on any.
fn ephemeral(path: &Path, mounts: &str) -> Option<&'static str> {
    // Of two mounts at one place, the later hides the earlier, and `max_by_key` takes the later.
    let mount = mounts
        .lines()
        .filter_map(Mount::parse)
        .filter(|mount| path.starts_with(&mount.point))
        .max_by_key(|mount| mount.point.len());
    let Some(mount) = mount.filter(|mount| mount.point != "/") else {
        return Some("the container's own file system");
    };
    let from = |part| mount.source_directory.contains(part);
    if from("/kubernetes.io~empty-dir/") {
        Some("an emptyDir")
    } else if matches!(mount.file_system, "tmpfs" | "ramfs" | "devtmpfs") {
        Some("a file system in memory")
    } else if from("/io.containerd.grpc.v1.cri/containers/") || from("/userdata/mounts/") {
        // Where containerd and CRI-O keep a `VOLUME` that the manifest does not mount.
        Some("a VOLUME of the image")
    } else {
        None
    }
}

/// A line of `mountinfo`, as `proc_pid_mountinfo(5)` describes it.
struct Mount<'a> {
    /// The directory of the mounted file system that appears at `point`.
    source_directory: &'a str,
    point: String,
    file_system: &'a str,
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split(' ').skip(3);
        let source_directory = fields.next()?;
        let point = fields
            .next()?
            .replace(r"\040", " ")
            .replace(r"\011", "\t")
            .replace(r"\012", "\n")
            .replace(r"\134", r"\");
        let file_system = fields.skip_while(|field| *field != "-").nth(1)?;
        Some(Self {
            source_directory,
            point,
            file_system,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = r"900 800 0:90 / / rw master:1 - overlay overlay rw,lowerdir=/l
901 900 0:91 / /dev/shm rw - tmpfs shm rw
902 900 8:1 /var/lib/kubelet/pods/u/volumes/kubernetes.io~empty-dir/a /scratch rw - ext4 /dev/sda1 rw
903 900 8:1 /pods/u/volumes/kubernetes.io~empty-dir/a/part /sub\040path rw - xfs /dev/sda1 rw
904 900 8:16 / /data rw shared:4 master:2 - ext4 /dev/sdb rw
905 904 0:92 / /data/cache rw - tmpfs tmpfs rw
906 902 0:93 / /scratch/shared rw - nfs4 host:/export rw
907 900 8:1 /var/lib/containerd/io.containerd.grpc.v1.cri/containers/c/volumes/v /image rw - ext4 /dev/sda1 rw
908 900 0:94 / /covered rw - tmpfs tmpfs rw
909 908 8:1 /opt/local-path-provisioner/pvc-1 /covered rw - ext4 /dev/sda1 rw
";

    #[test]
    fn a_path_is_judged_by_the_mount_that_holds_it() {
        let own = Some("the container's own file system");
        for (path, expected) in [
            ("/", own),
            ("/tmp/out", own),
            ("/database", own),
            ("/dev/shm/out", Some("a file system in memory")),
            ("/data/cache", Some("a file system in memory")),
            ("/scratch/out", Some("an emptyDir")),
            ("/sub path/out", Some("an emptyDir")),
            ("/image", Some("a VOLUME of the image")),
            ("/data", None),
            ("/data/out/deep", None),
            ("/scratch/shared/out", None),
            ("/covered", None),
        ] {
            assert_eq!(ephemeral(Path::new(path), POD), expected, "{path}");
        }
    }

    #[test]
    fn a_path_that_does_not_exist_yet_is_judged_by_where_its_parent_leads() {
        let directory = tempfile::tempdir().unwrap();
        let target = directory.path().join("target");
        let link = directory.path().join("link");
        fs::create_dir(&target).unwrap();
        std::os::unix::fs::symlink(&target, &link).unwrap();
        assert_eq!(
            resolve(&link.join("new/deep")).unwrap(),
            target.canonicalize().unwrap()
        );
        assert_eq!(
            resolve(Path::new("")).unwrap(),
            Path::new(".").canonicalize().unwrap()
        );
    }
}
