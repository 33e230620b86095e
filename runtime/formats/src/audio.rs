//! WAV, FLAC and MP3 files, as a row of samples for each channel. `symphonia` reads them, and `hound` writes WAV.

use std::io::{self, Cursor, ErrorKind, Seek, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use hound::{SampleFormat, WavSpec, WavWriter};
use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoderOptions};
use symphonia::core::errors::Error;
use symphonia::core::formats::{FormatReader, Track, TrackType};
use symphonia::core::io::MediaSourceStream;
use tl_kernels::DType;
use tl_runtime::files::StoredType;
use tl_runtime::value::{HostError, HostValue, Tree};

use super::save::refusal;
use super::{Item, Items, Source};

/// In all channels. It is nearly 7 hours of a CD.
const MAX_SAMPLES: u64 = 1 << 31;
/// A WAV file counts its bytes in 32 bits.
const MAX_WAV_BYTES: usize = u32::MAX as usize - 1024;
/// It keeps the bytes for each second within 32 bits too.
const MAX_RATE: i64 = 10_000_000;
const TOO_LONG: Error = Error::LimitError("samples");

/// The file's contents choose the decoder, whatever its extension is.
struct Audio<'a> {
    reader: Box<dyn FormatReader + 'a>,
    track: Track,
    parameters: AudioCodecParameters,
    channels: usize,
}

/// Reads only the header.
pub(super) fn channels(source: &Source) -> Result<usize, HostError> {
    with_audio(source, |audio| Ok(audio.channels))
}

pub(super) fn read(source: &Source) -> Result<Items, HostError> {
    let (rows, rate) = with_audio(source, |mut audio| {
        let rate = audio.parameters.sample_rate.filter(|rate| *rate > 0).ok_or(Error::DecodeError("it has no rate"))?;
        Ok((audio.decode(rate)?, rate))
    })?;
    let shape = vec![rows.len(), rows[0].len()];
    let mut bytes = source.buffer(shape[0] * shape[1] * size_of::<f32>())?;
    rows.into_iter().for_each(|row| bytes.extend(row.into_iter().flat_map(f32::to_le_bytes)));
    let samples = Item::ready(StoredType { dtype: DType::F32, shape }, bytes.into());
    Ok(Items::from([("samples".into(), samples), ("rate".into(), Item::Plain(HostValue::Int(rate.into())))]))
}

fn with_audio<T>(source: &Source, read: impl FnOnce(Audio) -> Result<T, Error>) -> Result<T, HostError> {
    let bytes = source.map()?;
    // The crate panics on some damaged files.
    let outcome = catch_unwind(AssertUnwindSafe(|| read(Audio::open(&bytes)?)));
    outcome.unwrap_or(Err(Error::DecodeError("its header is not valid"))).map_err(|error| match error {
        Error::LimitError("samples") => source
            .error(&format!("it has more than {MAX_SAMPLES} samples, or than fit in memory"))
            .with_help("cut it into parts"),
        Error::Unsupported(what) => source
            .error(&format!("it is not audio that tl can decode ({what})"))
            .with_help("convert it to WAV, FLAC or MP3, as with `ffmpeg -i FILE sound.flac`"),
        Error::IoError(_) => source.damaged("it is cut short"),
        other => source.damaged(&format!("it is damaged: {other}")),
    })
}

impl<'a> Audio<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self, Error> {
        let stream = MediaSourceStream::new(Box::new(Cursor::new(bytes)), Default::default());
        let reader = symphonia::default::get_probe().probe(
            &Default::default(),
            stream,
            Default::default(),
            Default::default(),
        )?;
        let track = reader.default_track(TrackType::Audio).ok_or(Error::Unsupported("it has no sound"))?.clone();
        let parameters =
            track.codec_params.as_ref().and_then(|it| it.audio()).ok_or(Error::Unsupported("its codec"))?.clone();
        let channels = parameters.channels.as_ref().map(|channels| channels.count()).filter(|count| *count > 0);
        Ok(Self { channels: channels.ok_or(Error::DecodeError("it has no channels"))?, reader, track, parameters })
    }

    /// The samples of each channel.
    fn decode(&mut self, rate: u32) -> Result<Vec<Vec<f32>>, Error> {
        let max_length = MAX_SAMPLES / self.channels as u64;
        // An MP3 file's length is an estimate, unless it has a tag that gives the encoder's delay too.
        let is_lossy = self.parameters.codec == CODEC_ID_MP3;
        let declared = self.track.num_frames.filter(|_| !is_lossy || self.track.delay.is_some());
        if declared.is_some_and(|length| length > max_length) {
            return Err(TOO_LONG);
        }
        let options = AudioDecoderOptions::default().verify(true);
        let mut decoder = symphonia::default::get_codecs().make_audio_decoder(&self.parameters, &options)?;
        let (mut rows, mut planes) = (vec![Vec::<f32>::new(); self.channels], Vec::<Vec<f32>>::new());
        while let Some(packet) = self.reader.next_packet().or_else(end_of_file)? {
            let decoded = decoder.decode(&packet)?;
            decoded.copy_to_vecs_planar(&mut planes);
            if (decoded.spec().rate(), planes.len()) != (rate, self.channels) {
                return Err(Error::Unsupported("its rate or its channels change"));
            }
            for (row, plane) in rows.iter_mut().zip(&planes) {
                if (row.len() + plane.len()) as u64 > max_length || row.try_reserve(plane.len()).is_err() {
                    return Err(TOO_LONG);
                }
                // A lossy codec overshoots at full volume.
                row.extend(plane.iter().map(|&sample| if is_lossy { sample.clamp(-1.0, 1.0) } else { sample }));
            }
        }
        match declared {
            Some(length) if (rows[0].len() as u64) < length => Err(Error::IoError(ErrorKind::UnexpectedEof.into())),
            _ if decoder.finalize().verify_ok == Some(false) => Err(Error::DecodeError("its checksum is wrong")),
            _ => Ok(rows),
        }
    }
}

/// A file that was written as a stream declares no length, and just ends.
fn end_of_file<T>(error: Error) -> Result<Option<T>, Error> {
    match error {
        Error::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        other => Err(other),
    }
}

/// Writes a record that `check_save` has accepted.
pub(super) fn write(output: &mut (impl Write + Seek), sound: &Tree<HostValue>) -> io::Result<()> {
    let (Some(Tree::Leaf(HostValue::Tensor(samples))), Some(&Tree::Leaf(HostValue::Int(rate)))) =
        (sound.part("samples"), sound.part("rate"))
    else {
        unreachable!("`check_save` refuses any other value")
    };
    if !(1..=MAX_RATE).contains(&rate) {
        return Err(refusal(
            format!("its rate is {rate}"),
            &format!("a rate is from 1 to {MAX_RATE} samples a second"),
        ));
    }
    if samples.element_count() > MAX_WAV_BYTES / size_of::<f32>() {
        return Err(refusal("a WAV file holds at most 4 GiB", "save it in parts, or as .npy"));
    }
    let (channels, length) = (samples.shape[0], samples.shape[1]);
    let spec = WavSpec {
        channels: channels as u16,
        sample_rate: rate as u32,
        bits_per_sample: 32,
        sample_format: SampleFormat::Float,
    };
    let mut interleaved = (0..length).flat_map(|at| (0..channels).map(move |channel| channel * length + at));
    let written = WavWriter::new(output, spec).and_then(|mut writer| {
        interleaved
            .try_for_each(|at| writer.write_sample(samples.element(at).as_float().unwrap_or_default() as f32))?;
        writer.finalize()
    });
    written.map_err(|error| if let hound::Error::IoError(error) = error { error } else { io::Error::other(error) })
}
