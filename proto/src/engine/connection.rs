use std::{io, net::Shutdown, os::unix::net::UnixStream, path::Path};

use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tonic::body::Body;

use super::stream::{Call, Stream};
use super::{breach::Breach, frame};
use crate::contract::{IS_READY_PATH, SINK_FN_PATH};
use crate::sink::v1::ReadyResponse;

/// One HTTP/2 connection to a sink. It never reconnects, and its streams outlive it.
#[derive(Debug)]
pub struct Connection {
    sender: http2::SendRequest<Body>,
    socket: UnixStream,
}

impl Connection {
    /// Connects to a sink's socket.
    pub async fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let socket = tokio::net::UnixStream::connect(path).await?.into_std()?;
        let io = TokioIo::new(tokio::net::UnixStream::from_std(socket.try_clone()?)?);
        let (sender, driver) = http2::handshake(TokioExecutor::new(), io)
            .await
            .map_err(io::Error::other)?;
        // Ends by itself, with the socket or with the last stream.
        tokio::spawn(driver);
        Ok(Self { sender, socket })
    }

    /// Calls `IsReady`.
    pub async fn is_ready(&self) -> Result<bool, Breach> {
        let mut call = Call::start(self.sender.clone(), IS_READY_PATH);
        call.send(frame::raw(&[])).await?;
        call.close();
        Ok(call
            .recv::<ReadyResponse>()
            .await?
            .ok_or(Breach::Closed)?
            .ready)
    }

    /// Opens `SinkFn` and shakes hands.
    pub async fn stream(&self) -> Result<Stream, Breach> {
        let mut stream = self.raw_stream();
        stream.send(frame::handshake()).await?;
        let first = stream.recv().await?.ok_or(Breach::Closed)?;
        match first.handshake {
            Some(handshake) if handshake.sot => Ok(stream),
            _ => Err(Breach::Handshake),
        }
    }

    /// Opens `SinkFn` and sends nothing.
    pub fn raw_stream(&self) -> Stream {
        Stream(Call::start(self.sender.clone(), SINK_FN_PATH))
    }

    /// Cuts the socket under every stream, as the death of the engine does.
    pub fn cut(self) {
        // An error means that it is closed already.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
