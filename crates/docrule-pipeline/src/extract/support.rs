//! Finds the mentions and the sentences of a text that support a fact.

use std::ops::Range;

use docrule_data::{ExtractedEntity, Prediction, TextSpan, segment::compute_char_starts};

/// The length in characters above which a sentence is reduced to the contexts of its mentions, so that
/// the size of a fact is bounded.
const MAX_SENTENCE_CHARS: usize = 600;
/// The maximum number of characters of context on each side of a mention.
const CONTEXT_CHARS: usize = 100;

pub struct Support {
    pub head_mention: TextSpan,
    pub tail_mention: TextSpan,
    /// The one or two sentences that contain the two mentions, or excerpts of those sentences.
    pub sentences: Vec<TextSpan>,
}

/// A text's sentences and mentions, indexed once for all of its facts.
pub struct SupportIndex<'a> {
    sentences: &'a [TextSpan],
    /// For each sentence, the byte offset of each of its characters.
    char_starts: Vec<Vec<usize>>,
    /// For each entity, its mentions in the order of the text.
    mentions: Vec<Vec<IndexedMention<'a>>>,
}

#[derive(Clone, Copy)]
struct IndexedMention<'a> {
    span: &'a TextSpan,
    sentence_index: usize,
}

impl<'a> SupportIndex<'a> {
    pub fn new(entities: &'a [ExtractedEntity], sentences: &'a [TextSpan]) -> Self {
        let index_mention = |span: &'a TextSpan| IndexedMention {
            span,
            sentence_index: sentences.partition_point(|sentence| sentence.end <= span.start),
        };
        Self {
            sentences,
            char_starts: sentences
                .iter()
                .map(|sentence| compute_char_starts(&sentence.text))
                .collect(),
            mentions: entities
                .iter()
                .map(|entity| entity.mentions.iter().map(index_mention).collect())
                .collect(),
        }
    }

    pub fn find_support(&self, prediction: &Prediction) -> Support {
        let [head, tail] = self.find_nearest_mentions(prediction);
        let is_head_first = head.span.start <= tail.span.start;
        let first = if is_head_first { head } else { tail };
        let second = if is_head_first { tail } else { head };
        let first_context = self.find_context(first);
        let second_context = self.find_context(second);
        let do_contexts_overlap = first.sentence_index == second.sentence_index
            && second_context.start <= first_context.end;
        let sentences = if do_contexts_overlap {
            let start = first_context.start.min(second_context.start);
            let end = first_context.end.max(second_context.end);
            vec![self.slice_sentence(first.sentence_index, start..end)]
        } else {
            vec![
                self.slice_sentence(first.sentence_index, first_context),
                self.slice_sentence(second.sentence_index, second_context),
            ]
        };
        Support {
            head_mention: head.span.clone(),
            tail_mention: tail.span.clone(),
            sentences,
        }
    }

    /// Returns the nearest mentions of the head and of the tail. Mentions in the prediction's evidence
    /// sentences take precedence, and then pairs within one sentence.
    fn find_nearest_mentions(&self, prediction: &Prediction) -> [IndexedMention<'a>; 2] {
        let is_uncited = |mention: &IndexedMention| {
            let evidence = prediction.evidence.as_ref();
            evidence.is_some_and(|cited| !cited.contains(&mention.sentence_index))
        };
        let tails = self.mentions[prediction.tail].iter().copied();
        let tail_groups: [Vec<IndexedMention>; 2] = tails.partition::<Vec<_>, _>(is_uncited).into();
        // Within a group, only the tails directly before and after a head can be its nearest.
        let pairs = self.mentions[prediction.head].iter().flat_map(|&head| {
            tail_groups.iter().flat_map(move |tails| {
                let next_index = tails.partition_point(|tail| tail.span.start < head.span.start);
                let neighbors = tails[next_index.saturating_sub(1)..].iter().take(2);
                neighbors.map(move |&tail| [head, tail])
            })
        });
        let nearest = pairs.min_by_key(|pair @ [head, tail]| {
            let uncited_count = pair.iter().filter(|mention| is_uncited(mention)).count();
            let crosses_sentences = head.sentence_index != tail.sentence_index;
            let later_start = head.span.start.max(tail.span.start);
            let distance = later_start.saturating_sub(head.span.end.min(tail.span.end));
            (uncited_count, crosses_sentences, distance)
        });
        nearest.expect("an entity has a mention")
    }

    /// Returns the character offsets of a mention's sentence, or in a long sentence, of the whole words
    /// around the mention.
    fn find_context(&self, mention: IndexedMention) -> Range<usize> {
        let sentence = &self.sentences[mention.sentence_index];
        if sentence.char_span().len() <= MAX_SENTENCE_CHARS {
            return sentence.char_span();
        }
        let is_space = |offset: usize| {
            let byte_offset = self.char_starts[mention.sentence_index][offset - sentence.start];
            sentence.text[byte_offset..].starts_with(char::is_whitespace)
        };
        let Range { start, end } = mention.span.char_span();
        let min_start = start.saturating_sub(CONTEXT_CHARS).max(sentence.start);
        let max_end = (end + CONTEXT_CHARS).min(sentence.end);
        let word_start =
            (min_start..=start).find(|&offset| offset == sentence.start || is_space(offset - 1));
        let word_end = (end..=max_end).rfind(|&offset| offset == sentence.end || is_space(offset));
        word_start.unwrap_or(min_start)..word_end.unwrap_or(max_end)
    }

    /// Returns the part of a sentence at `char_span`, whose offsets are relative to the whole text.
    fn slice_sentence(&self, sentence_index: usize, char_span: Range<usize>) -> TextSpan {
        let sentence = &self.sentences[sentence_index];
        let get_byte_offset =
            |offset: usize| self.char_starts[sentence_index][offset - sentence.start];
        let byte_span = get_byte_offset(char_span.start)..get_byte_offset(char_span.end);
        TextSpan {
            start: char_span.start,
            end: char_span.end,
            text: sentence.text[byte_span].to_owned(),
        }
    }
}
