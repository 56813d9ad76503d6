//! Connections that a connector keeps between calls.

use std::ops::{Deref, DerefMut};

use parking_lot::Mutex;

/// Connections that are made when a call needs one, and used again only after a call that went well.
///
/// A time-out can cancel a call at any point, and a server that failed may have been replaced. So a
/// [`Lease`] that is dropped closes its connection, and the idle ones too, since they lead to the
/// same server. The sink's concurrency limits how many are open.
///
/// ```
/// use tokio::{io::AsyncWriteExt, net::TcpStream};
/// use udsink::{BoxError, connector::Connections};
///
/// async fn send(connections: &Connections<TcpStream>, line: &str) -> Result<(), BoxError> {
///     let mut stream = connections.lease(|| TcpStream::connect("store:7000")).await?;
///     stream.write_all(line.as_bytes()).await?;
///     stream.release();
///     Ok(())
/// }
/// ```
#[derive(Debug)]
pub struct Connections<C> {
    idle: Mutex<Vec<C>>,
}

impl<C> Connections<C> {
    /// Takes an idle connection or, if there is none, makes one with `connect`.
    pub async fn lease<F, E>(&self, connect: impl FnOnce() -> F) -> Result<Lease<'_, C>, E>
    where
        F: Future<Output = Result<C, E>>,
    {
        let idle = self.idle.lock().pop();
        let connection = match idle {
            Some(connection) => connection,
            None => connect().await?,
        };
        Ok(Lease {
            connection,
            origin: ClearOnDrop(self),
        })
    }

    /// Closes the idle connections for which `keep` is false, such as those that the server ended.
    pub fn retain(&self, keep: impl FnMut(&C) -> bool) {
        self.idle.lock().retain(keep);
    }
}

impl<C> Default for Connections<C> {
    fn default() -> Self {
        let idle = Mutex::default();
        Self { idle }
    }
}

/// One of the [`Connections`], in use by a call.
#[derive(Debug)]
pub struct Lease<'a, C> {
    connection: C,
    origin: ClearOnDrop<'a, C>,
}

impl<C> Lease<'_, C> {
    /// Keeps the connection for another call. Do this once you have read the whole reply.
    pub fn release(self) {
        self.origin.0.idle.lock().push(self.connection);
        std::mem::forget(self.origin);
    }
}

impl<C> Deref for Lease<'_, C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.connection
    }
}

impl<C> DerefMut for Lease<'_, C> {
    fn deref_mut(&mut self) -> &mut C {
        &mut self.connection
    }
}

#[derive(Debug)]
struct ClearOnDrop<'a, C>(&'a Connections<C>);

impl<C> Drop for ClearOnDrop<'_, C> {
    fn drop(&mut self) {
        self.0.idle.lock().clear();
    }
}
