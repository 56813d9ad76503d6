//! Where the objects go, and how each appears whole or not at all.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, Checksum};
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use object_store::{buffered::BufWriter, local::LocalFileSystem, path::Path, prefix::PrefixStore};
use tokio::io::AsyncWriteExt;
use udsink::BoxError;
use url::Url;

use crate::redact::redact;

const FORMS: &str = "write it as s3://BUCKET/PREFIX or file:///DIRECTORY";

/// A smaller object takes one request. A larger one goes in parts of this size, two at a time.
const PART_BYTES: usize = 8 << 20;

/// In a directory, a file grows here and is then renamed. Spark, Hive and pyarrow pass over a
/// name that starts with `_`, and it matches no `*.parquet`.
const STAGING: &str = "_staging";

#[derive(Clone)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    directory: Option<PathBuf>,
}

impl Bucket {
    pub fn open(url: &str) -> Result<Self, BoxError> {
        let url = Url::parse(url).map_err(|error| format!("{error}: {FORMS}"))?;
        // Either would be cut off, and the objects would land in another folder.
        if url.query().is_some() || url.fragment().is_some() {
            return Err("it takes no options, and a name spells ? as %3F and # as %23".into());
        }
        match url.scheme() {
            "s3" | "s3a" => Self::s3(&url),
            "file" => Self::directory(url.to_file_path().map_err(|()| FORMS)?),
            _ => Err(FORMS.into()),
        }
    }

    fn s3(url: &Url) -> Result<Self, BoxError> {
        if !url.username().is_empty() || url.port().is_some() {
            return Err(format!("{FORMS}, and set AWS_* to the server and the keys").into());
        }
        // The window is retried anyway, and then the log tells of it.
        let retry = RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_secs(60),
            ..RetryConfig::default()
        };
        let mut s3 = AmazonS3Builder::from_env()
            .with_bucket_name(url.host_str().ok_or(FORMS)?)
            // A bucket with Object Lock refuses an upload that has none.
            .with_checksum_algorithm(Checksum::SHA256)
            .with_retry(retry);
        // As for the AWS CLI, an `http://` endpoint needs no further permission.
        let endpoint = s3
            .get_config_value(&AmazonS3ConfigKey::S3Endpoint)
            .or_else(|| s3.get_config_value(&AmazonS3ConfigKey::Endpoint));
        match endpoint.as_deref().map(|url| url.split_once("://")) {
            Some(Some(("http", _))) => s3 = s3.with_allow_http(true),
            Some(Some(("https", _))) | None => {}
            Some(_) => return Err("AWS_ENDPOINT_URL must start with https:// or http://".into()),
        }
        // This fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let store = PrefixStore::new(s3.build()?, Path::from_url_path(url.path())?);
        Ok(Self {
            store: Arc::new(store),
            directory: None,
        })
    }

    fn directory(path: PathBuf) -> Result<Self, BoxError> {
        // A delivered window is deleted, so its file must outlive the pod and reach the disk.
        udsink::connector::check_durable(&path)?;
        fs::create_dir_all(path.join(STAGING))
            .map_err(|error| format!("cannot write in {path:?}: {error}"))?;
        let store = LocalFileSystem::new_with_prefix(&path)?.with_fsync(true);
        Ok(Self {
            store: Arc::new(store),
            directory: Some(path),
        })
    }

    /// Starts the object `FOLDER/ID.parquet`, which replaces any of that name once it is finished.
    pub fn create(&self, folder: &str, id: &str) -> Upload {
        let path = Path::from_iter([folder, &format!("{id}.parquet")]);
        let staged = self.directory.as_ref().map(|directory| Staged {
            path: Path::from_iter([STAGING, id, "part"]),
            folder: directory.join(STAGING).join(id),
        });
        let target = staged.as_ref().map_or(&path, |staged| &staged.path);
        let writer = BufWriter::with_capacity(self.store.clone(), target.clone(), PART_BYTES);
        Upload {
            writer: writer.with_max_concurrency(2),
            store: self.store.clone(),
            path,
            staged,
        }
    }
}

/// An object that no reader sees yet.
pub struct Upload {
    writer: BufWriter,
    store: Arc<dyn ObjectStore>,
    path: Path,
    staged: Option<Staged>,
}

struct Staged {
    path: Path,
    /// It also holds what a killed process left of this object.
    folder: PathBuf,
}

impl Upload {
    /// Waits while the store is behind, which bounds the memory.
    pub async fn write(&mut self, bytes: Vec<u8>) -> Result<(), BoxError> {
        self.writer.put(bytes.into()).await.map_err(redact)
    }

    pub async fn finish(mut self) -> Result<Path, BoxError> {
        self.writer.shutdown().await.map_err(redact)?;
        if let Some(staged) = self.staged {
            self.store.rename(&staged.path, &self.path).await?;
            tokio::fs::remove_dir_all(staged.folder).await?;
        }
        Ok(self.path)
    }

    /// Frees the parts that were sent, which S3 would keep and charge for.
    pub async fn abort(mut self) {
        if let Err(error) = self.writer.abort().await.map_err(redact) {
            tracing::warn!(%error, object = %self.path, "an upload's parts are left behind");
        }
    }
}
