//! Downloads a file's contents. A transfer that breaks off is resumed, and the result is verified.

use std::io::{self, Read, Seek, SeekFrom, Write};

use sha2::{Digest, Sha256};
use tl_runtime::check_interrupt;
use tl_runtime::process::TemporaryFile;
use ureq::Body;
use ureq::http::Method;

use super::failure::Failure;
use super::progress::Progress;
use super::request::{Client, Metadata, header};
use super::retry::Backoff;
use super::wait::wait_for;

const CHUNK_BYTES: u64 = 1 << 17;
const PARTIAL_CONTENT: u16 = 206;
const RANGE_NOT_SATISFIABLE: u16 = 416;

pub(super) struct Download<'a> {
    client: &'a Client<'a>,
    metadata: &'a Metadata,
    /// Its position is the number of bytes received. It may start with bytes that an earlier run left.
    file: &'a mut TemporaryFile,
}

impl<'a> Download<'a> {
    pub(super) fn new(client: &'a Client, metadata: &'a Metadata, file: &'a mut TemporaryFile) -> Self {
        Self { client, metadata, file }
    }

    /// Completes the file. After a failure it holds only bytes from which another run can resume.
    pub(super) fn run(mut self) -> Result<(), Failure> {
        let has_old_bytes = self.file.seek(SeekFrom::End(0))? > 0;
        match self.receive_and_verify() {
            // The damage may have been in the old bytes, which are gone now.
            Err(Failure::Corrupt(_)) if has_old_bytes => self.receive_and_verify(),
            outcome => outcome,
        }
    }

    fn receive_and_verify(&mut self) -> Result<(), Failure> {
        let outcome = self.receive_with_retries().and_then(|()| self.verify_checksum());
        if let Err(Failure::Corrupt(_)) = outcome {
            self.discard()?;
        }
        outcome
    }

    fn receive_with_retries(&mut self) -> Result<(), Failure> {
        let (mut backoff, mut furthest) = (Backoff::new(self.client.hub), self.received()?);
        while let Err(failure) = self.receive() {
            // A long download may break off any number of times, as long as it gets further.
            if self.received()? > furthest {
                (backoff, furthest) = (Backoff::new(self.client.hub), self.received()?);
            }
            backoff.wait(match failure {
                // The hub has answered already, so the network is likely to come back.
                Failure::Unreachable(reason) => Failure::Broken(reason),
                other => other,
            })?;
        }
        Ok(())
    }

    /// Makes one attempt to receive the missing bytes.
    fn receive(&mut self) -> Result<(), Failure> {
        if self.metadata.size == Some(self.received()?) {
            return Ok(());
        }
        let body = self.request_rest()?;
        let mut received = self.received()?;
        let announced = body.content_length().map(|length| length.saturating_add(received));
        let size = self.metadata.size.or(announced);
        let wrong_size = |sent: u64| format!("the server sent {sent} bytes of {}", size.unwrap_or_default());
        if let Some(announced) = announced.filter(|_| announced != size) {
            return Err(Failure::Corrupt(wrong_size(announced)));
        }
        let mut progress = self.client.hub.shows_progress.then(|| Progress::new(self.client.address.file, size));
        let mut reader = body.into_reader();
        loop {
            progress.iter_mut().for_each(|progress| progress.show(received));
            let (chunk, outcome);
            ((chunk, outcome), reader) =
                wait_for(&self.client.hub.interrupt, move || (read_chunk(&mut reader), reader))?;
            self.file.write_all(&chunk)?;
            received += chunk.len() as u64;
            match (outcome, size) {
                (_, Some(size)) if received > size => return Err(Failure::Corrupt(wrong_size(received))),
                (Err(error), _) => return Err(Failure::Broken(format!("the download broke off: {error}"))),
                (Ok(0), Some(size)) if received < size => return Err(Failure::Broken(wrong_size(received))),
                (Ok(0), _) => return Ok(()),
                _ => {}
            }
        }
    }

    /// A body that continues the file. If the server cannot resume, the file is emptied first.
    fn request_rest(&mut self) -> Result<Body, Failure> {
        let offset = self.received()?;
        let response = match self.client.request(Method::GET, &self.metadata.commit, offset) {
            Err(Failure::Status { code: RANGE_NOT_SATISFIABLE, .. }) if offset > 0 => {
                self.discard()?;
                return self.request_rest();
            }
            outcome => outcome?,
        };
        if response.status() != PARTIAL_CONTENT {
            self.discard()?;
        } else if !header(&response, "content-range")
            .is_some_and(|range| range.starts_with(&format!("bytes {offset}-")))
        {
            return Err(Failure::Corrupt("the server sent another part of the file than was asked for".into()));
        }
        Ok(response.into_body())
    }

    /// Reads the file back, so that the check covers the bytes of earlier runs too.
    fn verify_checksum(&mut self) -> Result<(), Failure> {
        let expected = self.metadata.etag.to_ascii_lowercase();
        // The tag of a small file, which Git stores itself, is not a SHA-256.
        if expected.len() != 64 || !expected.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(());
        }
        self.file.rewind()?;
        let mut hasher = Sha256::new();
        loop {
            check_interrupt(&self.client.hub.interrupt)?;
            let (chunk, outcome) = read_chunk(self.file.file());
            if outcome? == 0 {
                break;
            }
            hasher.update(chunk);
        }
        let found: String = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        match found == expected {
            true => Ok(()),
            false => Err(Failure::Corrupt("the data does not match the SHA-256 that the hub gives for it".into())),
        }
    }

    fn received(&self) -> io::Result<u64> {
        self.file.file().stream_position()
    }

    fn discard(&mut self) -> io::Result<()> {
        self.file.file().set_len(0)?;
        self.file.rewind()
    }
}

/// The bytes that arrived before an error are returned with it, so that they need not be fetched again.
fn read_chunk(reader: impl Read) -> (Vec<u8>, io::Result<usize>) {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
    let outcome = reader.take(CHUNK_BYTES).read_to_end(&mut chunk);
    (chunk, outcome)
}
