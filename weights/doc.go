// Package weights reads and writes files of named tensors and their metadata.
//
// A [File] is such a file's content in host memory. [File.Put] adds float32 values to it in the
// type that they are to be stored in, and [File.Float32] gives them back, whatever that type is.
//
// [Write] stores a File as a safetensors container with checksums. It compresses the tensors without
// loss, unless [Options.Plain] asks for ones that any safetensors reader can use. The destination holds
// its old file until the new one is whole, so a program that reads it meanwhile never finds half of one.
//
// [Read] loads any safetensors file, and [ReadFrom] does so from memory or from remote storage. Both verify
// every byte of a file that Write made, and report a difference as [ErrDamaged]. [ReadHeader] lists a file's
// tensors without loading them. [ReadCheckpoint] also loads what torch.save writes, and runs none of its code.
//
// The package knows nothing of models; package model decides which tensors a model has.
// docs/model-format.md describes the bytes.
package weights
