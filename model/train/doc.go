// Package train trains models on logs that package dataset has read, and evaluates them.
//
// A [Trainer] comes from one of three places, and [Trainer.Fit] then runs it to its end:
//
//   - [New] starts afresh from a [model.Config].
//   - [FineTune] starts from a model, and learns the events of a log that the model lacks. This is the nightly job.
//   - [Resume] goes on from a [Checkpoint] of either.
//
// [Trainer.Snapshot] gives the model, to save or to open. [Evaluate] measures an open model on the events that a
// [dataset.Split] holds out, beside simple rules and perhaps another model. [Join] spreads a run over several processes.
//
// To bring your own batches, make the trainer with [NewForItems] and call [Trainer.Step].
package train
