//! The codec and the level that a table asks for in its Parquet files.

use parquet::basic::{Compression, GzipLevel, ZstdLevel};

use super::tuning::USUAL_ZSTD_LEVEL;
use crate::{Error, Result, error::reason};

const USUAL_GZIP_LEVEL: u32 = 6;
/// Hadoop's names, from level 0 up.
const GZIP_LEVELS: [&str; 10] =
    ["no_compression", "best_speed", "two", "three", "four", "five", "six", "seven", "eight", "best_compression"];

/// Both in lower case. What is not done as asked adds a warning.
pub(super) fn compression(codec: &str, level: Option<&str>, warnings: &mut Vec<String>) -> Result<Compression> {
    let unfit = || {
        let message = format!("the table's compression level {:?} is none of {codec}'s", level.unwrap_or_default());
        Error::precondition(reason::BAD_PROPERTY, message).advise("Correct write.parquet.compression-level")
    };
    let zstd = |level: i32| ZstdLevel::try_new(level).map(Compression::ZSTD).map_err(|_| unfit());
    let without_level = match codec {
        "zstd" => {
            let asked: i32 = level.map_or(Ok(0), str::parse).map_err(|_| unfit())?;
            // The `parquet` crate has no negative levels, which trade size for speed.
            let nearest = if asked == 0 { USUAL_ZSTD_LEVEL } else { asked.clamp(1, 22) };
            if asked != 0 && asked != nearest {
                warnings.push(format!("the table asks for zstd level {asked}, and new files get level {nearest}"));
            }
            return zstd(nearest);
        }
        "gzip" => {
            let level = match level {
                None | Some("default_compression" | "-1") => Some(USUAL_GZIP_LEVEL),
                Some(text) => (0..)
                    .zip(GZIP_LEVELS)
                    .find_map(|(level, name)| (name == text).then_some(level))
                    .or(text.parse().ok()),
            };
            return level.and_then(|level| GzipLevel::try_new(level).ok()).map(Compression::GZIP).ok_or_else(unfit);
        }
        "brotli" | "lzo" => {
            warnings.push(format!(
                "the table asks for {codec}, but new files get zstd, since Spark and Flink come without {codec}"
            ));
            return zstd(USUAL_ZSTD_LEVEL);
        }
        "uncompressed" | "none" => Compression::UNCOMPRESSED,
        "snappy" => Compression::SNAPPY,
        // Hadoop's LZ4 cannot decompress a page of over 256 KiB in one block, and one value can be longer than that.
        "lz4" | "lz4_raw" => Compression::LZ4_RAW,
        other => {
            let message = format!("the table's Parquet compression {other:?} is not supported");
            return Err(Error::unsupported(message).advise("Correct write.parquet.compression-codec"));
        }
    };
    warnings
        .extend(level.map(|level| format!("the compression level {level:?} is ignored, since {codec} has no levels")));
    Ok(without_level)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_is_the_nearest_that_the_codec_has() {
        let (zstd, gzip) = (
            |level| Compression::ZSTD(ZstdLevel::try_new(level).unwrap()),
            |level| Compression::GZIP(GzipLevel::try_new(level).unwrap()),
        );
        for (codec, level, expected, warned) in [
            ("zstd", "-5", zstd(1), 1),
            ("zstd", "0", zstd(3), 0),
            ("zstd", "99", zstd(22), 1),
            ("gzip", "best_speed", gzip(1), 0),
            ("gzip", "-1", gzip(6), 0),
            ("gzip", "9", gzip(9), 0),
            ("snappy", "fast", Compression::SNAPPY, 1),
        ] {
            let mut warnings = Vec::new();
            assert_eq!((compression(codec, Some(level), &mut warnings).unwrap(), warnings.len()), (expected, warned));
        }
        assert_eq!(compression("zstd", Some("fast"), &mut Vec::new()).unwrap_err().reason, reason::BAD_PROPERTY);
    }
}
