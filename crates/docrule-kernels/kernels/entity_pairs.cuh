// Maps a row index to its document and its entities, in a tensor with one row for each ordered pair of a
// batch.
#pragma once
#include "common.cuh"

// The offsets and the size of one document. The table of documents ends with a sentinel that holds the
// totals.
struct Document {
    u32 first_row;
    u32 first_cell;
    u32 first_entity;
    u32 entity_count;
};

struct Pair {
    Document document;
    u32 head;
    u32 tail;

    __device__ Pair(const Document* documents, u32 row) {
        while (documents[1].first_row <= row) documents++;
        document = *documents;
        row -= document.first_row;
        head = row / (document.entity_count - 1);
        tail = row % (document.entity_count - 1);
        tail += tail >= head;
    }

    __device__ u32 get_cell(u32 from, u32 to) const {
        return document.first_cell + from * document.entity_count + to;
    }
};
