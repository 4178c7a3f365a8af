// Package model loads a sequential recommender and serves it, on a GPU or the CPU.
//
// A model is one file. [Load] puts it on a device as a [Model], which is safe for concurrent
// use and answers three kinds of [Request] about a user's history:
//
//   - [Model.Recommend] finds the best items of the whole catalogue.
//   - [Model.Score] scores given candidates. A ranker answers only this.
//   - [Model.Embed] gives the user's vector, for an index of one's own.
//
// [Read] gives a [Snapshot] instead: the model in host memory, to describe, convert, save or open.
// [Import] makes one from a checkpoint of Meta's HSTU, and package train makes one from a log and a [Config].
// [RegisterBlock] adds a kind of block, built from package layers, which then trains and serves as ours do.
//
// Package serve puts a model behind HTTP. This package links no log reader, trainer or server.
package model
