//! Uploads an object: with one request if it is small, and otherwise in parts while the caller produces more.

use std::collections::VecDeque;

use object_store::{MultipartUpload, ObjectStoreExt};
use silt_types::Result;

use super::file_system::ObjectHandle;
use super::runtime::{self, Pending};
use crate::Upload;

/// Every part but the last has this size, as some stores require. 10,000 parts make 78 GiB.
const PART_BYTES: usize = 8 << 20;
/// The parts that may be waiting or in flight. At 90 MB/s a connection, they keep up with one encoder.
const MAX_BUFFERED_PARTS: usize = 5;

/// An object that is being uploaded. Dropping it unfinished aborts the upload.
pub struct NewObject {
    object: ObjectHandle,
    buffer: Vec<u8>,
    /// The request that starts the multipart upload. It is sent when the first part is full.
    creation: Option<Pending<Box<dyn MultipartUpload>>>,
    multipart: Option<Box<dyn MultipartUpload>>,
    /// Full parts that wait for `creation`.
    unsent_parts: Vec<Vec<u8>>,
    in_flight: VecDeque<Pending<()>>,
}

impl NewObject {
    pub fn new(object: ObjectHandle) -> Self {
        Self {
            object,
            buffer: Vec::new(),
            creation: None,
            multipart: None,
            unsent_parts: Vec::new(),
            in_flight: VecDeque::new(),
        }
    }

    fn is_multipart(&self) -> bool {
        self.creation.is_some() || self.multipart.is_some()
    }

    fn close_part(&mut self) {
        self.unsent_parts.push(std::mem::take(&mut self.buffer));
        if !self.is_multipart() {
            let object = self.object.clone();
            self.creation = Some(Pending::start(async move {
                object
                    .store
                    .put_multipart(&object.path)
                    .await
                    .map_err(|cause| object.convert_error("write", &cause))
            }));
        }
    }

    /// Sends the full parts, and blocks only until at most `max_buffered_parts` are incomplete.
    fn send_parts(&mut self, max_buffered_parts: usize) -> Result<()> {
        let must_wait = self.unsent_parts.len() > max_buffered_parts;
        if let Some(creation) = self
            .creation
            .take_if(|creation| must_wait || creation.is_finished())
        {
            self.multipart = Some(creation.wait()?);
        }
        let Some(multipart) = &mut self.multipart else {
            return Ok(());
        };
        for part in self.unsent_parts.drain(..) {
            let request = multipart.put_part(part.into());
            let object = self.object.clone();
            self.in_flight.push_back(Pending::start(async move {
                request
                    .await
                    .map_err(|cause| object.convert_error("write", &cause))
            }));
        }
        while self.in_flight.len() > max_buffered_parts
            && let Some(request) = self.in_flight.pop_front()
        {
            request.wait()?;
        }
        Ok(())
    }
}

impl Upload for NewObject {
    fn write(&mut self, parts: &[&[u8]]) -> Result<()> {
        for mut bytes in parts.iter().copied() {
            while !bytes.is_empty() {
                if self.buffer.len() == PART_BYTES {
                    self.close_part();
                    self.send_parts(MAX_BUFFERED_PARTS)?;
                    self.buffer.reserve_exact(PART_BYTES);
                }
                let (head, rest) = bytes.split_at(bytes.len().min(PART_BYTES - self.buffer.len()));
                self.buffer.extend_from_slice(head);
                bytes = rest;
            }
        }
        self.send_parts(MAX_BUFFERED_PARTS)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        if self.is_multipart() {
            self.close_part();
            self.send_parts(0)?;
        }
        let ObjectHandle { store, path, .. } = self.object.clone();
        let multipart = self.multipart.take();
        let content = std::mem::take(&mut self.buffer);
        let result = runtime::run(async move {
            let Some(mut multipart) = multipart else {
                return store.put(&path, content.into()).await;
            };
            let result = multipart.complete().await;
            if result.is_err() {
                let _ = multipart.abort().await;
            }
            result
        })?;
        result.map_err(|cause| self.object.convert_error("write", &cause))?;
        Ok(())
    }
}

impl Drop for NewObject {
    fn drop(&mut self) {
        self.in_flight.clear();
        let multipart = self
            .multipart
            .take()
            .or_else(|| self.creation.take()?.wait().ok());
        if let Some(mut multipart) = multipart {
            // If this fails, the parts are invisible, and the bucket's lifecycle rule removes them.
            let _ = runtime::run(async move { multipart.abort().await });
        }
    }
}
