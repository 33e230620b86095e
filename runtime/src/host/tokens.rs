//! What a run does with a tokenizer: one text, a padded batch, and the text of a growing stream of ids.

use std::sync::Mutex;
use std::thread;

use smallvec::smallvec;

use super::check_interrupt;
use crate::Interrupt;
use crate::files::{Encoded, ToEncode, Tokenizer};
use crate::value::{HostError, HostResults, HostTensor, HostValue, Strings};

/// A thread is worth starting for this much text.
const BYTES_PER_THREAD: usize = 2048;
/// The most bytes that one character has, and so the most tokens that it is split over.
const MAX_CHARACTER_TOKENS: usize = 4;

pub(super) fn encode(tokenizer: &Tokenizer, text: ToEncode) -> Result<HostResults, HostError> {
    let ids = tokenizer.encode(text)?.ids;
    let tensor = HostTensor::of_ints(vec![ids.len()], ids.iter().map(|&id| id.into()));
    Ok(smallvec![HostValue::Int(ids.len() as i64), HostValue::Tensor(tensor)])
}

pub(super) struct Batch<'a> {
    pub texts: &'a Strings,
    /// As many as there are texts.
    pub pairs: Option<&'a Strings>,
    pub max_length: usize,
}

impl Batch<'_> {
    /// Gives the longest row's length, and the ids, the mask and the type ids as one tensor.
    pub fn encode(&self, tokenizer: &Tokenizer, threads: usize, stop: &Interrupt) -> Result<HostResults, HostError> {
        let rows = self.rows(tokenizer, threads, stop)?;
        let longest = rows.iter().map(|row| row.ids.len()).max().unwrap_or(0);
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(3 * size_of::<i64>() * rows.len() * longest).map_err(|_| {
            HostError::new(format!("there is not enough memory for {} rows of {longest} tokens", rows.len()))
                .with_help("give `max_length`, or encode the texts in `batches`")
        })?;
        let mut add = |values: &[u32], filler: u32| {
            let padded = values.iter().copied().chain(std::iter::repeat(filler)).take(longest);
            padded.for_each(|value| bytes.extend_from_slice(&i64::from(value).to_le_bytes()));
        };
        let ones = vec![1; longest];
        rows.iter().for_each(|row| add(&row.ids, tokenizer.padding_id()));
        rows.iter().for_each(|row| add(&ones[..row.ids.len()], 0));
        rows.iter().for_each(|row| add(&row.type_ids, 0));
        let (dtype, shape) = (tl_kernels::DType::I64, vec![3, rows.len(), longest]);
        Ok(smallvec![
            HostValue::Int(longest as i64),
            HostValue::Tensor(HostTensor { dtype, shape, bytes: bytes.into() })
        ])
    }

    fn rows(&self, tokenizer: &Tokenizer, threads: usize, stop: &Interrupt) -> Result<Vec<Encoded>, HostError> {
        let mut rows = vec![Ok(Encoded::default()); self.texts.len()];
        let queue = Mutex::new(rows.iter_mut().enumerate());
        let work = || {
            while let Some((at, row)) = queue.lock().ok().and_then(|mut queue| queue.next()) {
                let (text, pair) = (&**self.texts.get(at), self.pairs.map(|pairs| &**pairs.get(at)));
                let request = ToEncode { text, pair, adds_special_tokens: true, max_length: self.max_length };
                *row = check_interrupt(stop).and_then(|()| tokenizer.encode(request));
            }
        };
        let bytes: usize =
            self.texts.iter().chain(self.pairs.into_iter().flat_map(Strings::iter)).map(|it| it.len()).sum();
        thread::scope(|scope| {
            for _ in 1..threads.min(self.texts.len()).min(bytes / BYTES_PER_THREAD) {
                // If no thread can be had, this one does the work.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        rows.into_iter().collect()
    }
}

/// With `start`, gives the finished characters that `ids[start..]` add to the text of the ids before them.
pub(super) fn decode(
    tokenizer: &Tokenizer,
    ids: &HostTensor,
    skips_special_tokens: bool,
    start: Option<usize>,
) -> Result<String, HostError> {
    let id = |id: i64| match id {
        ..0 => Err(HostError::new(format!("a token id cannot be negative, but this is {id}"))
            .with_help("leave such ids out first, as in `ids[ids >= 0]`")),
        _ => Ok(u32::try_from(id).unwrap_or(u32::MAX)),
    };
    let ids = ids.elements().filter_map(|id| id.as_int()).map(id).collect::<Result<Vec<_>, _>>()?;
    let text = |first: usize, end: usize| tokenizer.decode(&ids[first..end], skips_special_tokens);
    let Some(start) = start else { return text(0, ids.len()) };

    // Some decoders spoil a whole run of bytes if a character at either end of it is cut. So each end is tried at a few
    // places, and the one that gives the most whole characters counts.
    let whole = |text: &str| text.chars().filter(|&c| c != char::REPLACEMENT_CHARACTER).count();
    let finished = |first: usize, end: usize| -> Result<String, HostError> {
        let mut best = String::new();
        for end in (first..=end).rev().take(MAX_CHARACTER_TOKENS) {
            let decoded = text(first, end)?;
            let kept = decoded.trim_end_matches(char::REPLACEMENT_CHARACTER);
            best = if whole(kept) > whole(&best) { kept.to_owned() } else { best };
            if kept.len() == decoded.len() {
                break;
            }
        }
        Ok(best)
    };
    let (mut first, mut before) = (0, finished(0, start)?);
    for next in 1..MAX_CHARACTER_TOKENS.min(start) {
        if !before.is_empty() && !before.starts_with(char::REPLACEMENT_CHARACTER) {
            break;
        }
        let later = finished(next, start)?;
        (first, before) = if whole(&later) > whole(&before) { (next, later) } else { (first, before) };
    }
    Ok(finished(first, ids.len())?.chars().skip(before.chars().count()).collect())
}
