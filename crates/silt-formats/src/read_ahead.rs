//! Reads a stream, and so decompresses it, on a background thread.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};

const BLOCK_BYTES: usize = 256 << 10;
const MAX_QUEUED_BLOCKS: usize = 32;

/// A reader whose bytes a background thread reads in advance.
pub struct ReadAhead {
    /// An empty block marks the end of the stream.
    filled_blocks: Receiver<io::Result<Vec<u8>>>,
    /// Returns consumed blocks to the thread, which saves zeroing new ones.
    free_blocks: Sender<Vec<u8>>,
    current_block: Cursor<Vec<u8>>,
    is_at_end: bool,
}

/// Reads until `buffer` is full or the stream ends. Returns the number of bytes read.
pub fn fill_buffer(reader: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled_length = 0;
    while filled_length < buffer.len() {
        match reader.read(&mut buffer[filled_length..])? {
            0 => break,
            read_length => filled_length += read_length,
        }
    }
    Ok(filled_length)
}

/// Sends the blocks of `reader` until it ends or fails, or the receiver is dropped.
fn send_blocks(
    mut reader: impl Read,
    sender: &SyncSender<io::Result<Vec<u8>>>,
    free_blocks: &Receiver<Vec<u8>>,
) {
    loop {
        let mut block = free_blocks.try_recv().unwrap_or_default();
        block.resize(BLOCK_BYTES, 0);
        let result = fill_buffer(&mut reader, &mut block).map(|length| {
            block.truncate(length);
            block
        });
        let is_last = result.as_ref().map_or(true, Vec::is_empty);
        if sender.send(result).is_err() || is_last {
            break;
        }
    }
}

impl ReadAhead {
    /// Starts a thread that reads `reader`.
    pub fn new(reader: Box<dyn Read + Send>) -> Self {
        let (filled_sender, filled_blocks) = sync_channel(MAX_QUEUED_BLOCKS);
        let (free_blocks, free_receiver) = channel();
        std::thread::spawn(move || send_blocks(reader, &filled_sender, &free_receiver));
        Self {
            filled_blocks,
            free_blocks,
            current_block: Cursor::default(),
            is_at_end: false,
        }
    }
}

impl Read for ReadAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current_block.position() == self.current_block.get_ref().len() as u64
            && !self.is_at_end
        {
            let next_block = self.filled_blocks.recv().map_err(io::Error::other)??;
            self.is_at_end = next_block.is_empty();
            let consumed_block =
                std::mem::replace(&mut self.current_block, Cursor::new(next_block));
            // Sending fails once the thread has exited at the end of the stream.
            let _ = self.free_blocks.send(consumed_block.into_inner());
        }
        self.current_block.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_arrive_complete_and_in_order() {
        for length in [0, BLOCK_BYTES, 2 * BLOCK_BYTES + 1] {
            let expected: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
            let mut actual = Vec::new();
            ReadAhead::new(Box::new(Cursor::new(expected.clone())))
                .read_to_end(&mut actual)
                .unwrap();
            assert!(actual == expected, "length {length}");
        }
    }
}
