//! The memory layout of quantized operands.
//!
//! A *word* is 32 bits that hold two 16-bit or four 8-bit consecutive elements of one channel. A
//! *panel* interleaves the words of 16 channels, one quantization block after another.

/// The maximum number of channels in a [`PanelGroup`].
pub const GROUP_CHANNELS: usize = 64;

/// The number of [`PanelRow`]s before each quantization block. The first holds each channel's
/// dequantization scale as an `f32`. In an 8-bit RHS, the second holds two 16-bit sums for each
/// channel: of the low two bytes of its words, and of the high two.
pub const HEADER_ROWS: usize = 2;

/// Returns the maximum number of words in a quantization block. Short blocks keep the error of
/// 8-bit quantization low.
pub const fn get_block_words(is_int8: bool) -> usize {
    if is_int8 { 32 } else { 192 }
}

/// One word from each of a panel's 16 channels.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub struct PanelRow(pub [i32; 16]);

/// Up to [`GROUP_CHANNELS`] quantized channels, stored as consecutive panels.
#[derive(Debug)]
pub struct PanelGroup {
    pub channel_count: usize,
    /// The number of words in each channel.
    pub word_count: usize,
    /// The number of rows in a panel: its words, padded to a multiple of 8, and its headers.
    pub panel_stride: usize,
    pub data: Vec<PanelRow>,
}

impl PanelGroup {
    /// Returns a pointer to the first header word of `channel` in the quantization block that starts
    /// at `first_word`.
    #[inline(always)]
    pub fn get_block_pointer(
        &self,
        channel: usize,
        first_word: usize,
        is_int8: bool,
    ) -> *const i32 {
        let index = channel / 16 * self.panel_stride
            + first_word
            + HEADER_ROWS * (first_word / get_block_words(is_int8));
        self.data[index..]
            .as_ptr()
            .cast::<i32>()
            .wrapping_add(channel % 16)
    }
}
