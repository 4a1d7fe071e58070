//! Decompresses LZO1X, within a limit.

/// The distance that ends a block.
const END: usize = 1 << 14;

struct Block<'a> {
    input: &'a [u8],
    out: &'a mut Vec<u8>,
    /// Where in `out` the block starts, and where it must end at the latest.
    start: usize,
    limit: usize,
}

pub(super) fn decompress(input: &[u8], limit: usize, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    let mut block = Block { input, out, start, limit: start + limit };
    while !block.input.is_empty() {
        block.instructions()?;
    }
    Some(())
}

impl Block<'_> {
    fn instructions(&mut self) -> Option<()> {
        // What an instruction below 16 means depends on how many literals came before it: none, up to three, or more.
        let mut literals = 0;
        if *self.input.first()? > 17 {
            literals = self.byte()? - 17;
            self.literals(literals)?;
        }
        loop {
            let code = self.byte()?;
            let (length, distance, trailing) = match code {
                0..16 if literals == 0 => {
                    literals = 3 + self.length(code, 15)?;
                    self.literals(literals)?;
                    continue;
                }
                0..16 if literals < 4 => (2, (self.byte()? << 2) + (code >> 2) + 1, code),
                0..16 => (3, (self.byte()? << 2) + (code >> 2) + 2049, code),
                16..32 => {
                    let (length, word) = (2 + self.length(code, 7)?, self.word()?);
                    match END + ((code & 8) << 11) + (word >> 2) {
                        END => return Some(()),
                        distance => (length, distance, word),
                    }
                }
                32..64 => {
                    let (length, word) = (2 + self.length(code, 31)?, self.word()?);
                    (length, (word >> 2) + 1, word)
                }
                _ => ((code >> 5) + 1, (self.byte()? << 3) + ((code >> 2) & 7) + 1, code),
            };
            self.repeat(length, distance)?;
            literals = trailing & 3;
            self.literals(literals)?;
        }
    }

    fn byte(&mut self) -> Option<usize> {
        self.input.split_off_first().map(|byte| usize::from(*byte))
    }

    fn word(&mut self) -> Option<usize> {
        Some(self.byte()? | self.byte()? << 8)
    }

    /// The masked bits of the instruction or, if they are zero, a longer count from the bytes that follow.
    fn length(&mut self, code: usize, mask: usize) -> Option<usize> {
        if code & mask != 0 {
            return Some(code & mask);
        }
        let zeros = self.input.iter().position(|byte| *byte != 0)?;
        self.input = &self.input[zeros..];
        Some(mask + zeros * 255 + self.byte()?)
    }

    fn literals(&mut self, count: usize) -> Option<()> {
        self.out.extend_from_slice(self.input.split_off(..count)?);
        (self.out.len() <= self.limit).then_some(())
    }

    fn repeat(&mut self, length: usize, distance: usize) -> Option<()> {
        let from = self.out.len().checked_sub(distance).filter(|from| *from >= self.start)?;
        let end = Some(self.out.len() + length).filter(|end| *end <= self.limit)?;
        while self.out.len() < end {
            let share = (end - self.out.len()).min(self.out.len() - from);
            self.out.extend_from_within(from..from + share);
        }
        Some(())
    }
}
