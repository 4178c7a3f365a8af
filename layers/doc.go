// Package layers holds the parts that models are made of: embeddings, norms, linear
// layers, attention, losses and search. Use it to build a block or a model of your own.
// Package model has the finished ones.
//
// # Layers
//
// A layer is a plain struct of options and parameters. Its Forward method computes
// nothing: it adds ops, and the recipe for their gradients, to a [graph.Builder], and
// returns the value that stands for its result. A model is therefore a function that calls
// Forward methods in the order of its equations. It runs once, to build a [graph.Plan],
// and the plan then runs for every batch. Forward returns no error, because the Builder
// keeps the first one for [graph.Builder.Lower].
//
// A batch has one row for each token, with its sequences packed end to end. [Tokens] holds
// the inputs that describe the rows, and a [Schedule] tells [HSTU] and [SDPA] where each
// sequence starts and what its queries see.
//
// # Parameters
//
// A [Param] declares a name, a shape and a way to draw initial values. Give it memory
// before a layer uses it, in one of two ways:
//
//   - [Weights] holds one copy of each parameter, for inference.
//   - [Trainable] also holds gradients and the optimiser's state.
//
// # Training
//
// End the graph with a loss, such as [SampledSoftmax], [Softmax] or [TaskLoss], and call
// [graph.Builder.Backward] on it. Each run of the plan then adds to the parameters'
// gradients, and [Trainable.Update] takes one step and clears them. Several runs before one
// update accumulate the gradient of a larger batch.
//
// A [BagTable] adds the rows of items' features to their own, and stands in for a table in those losses and in an [Embedding].
//
// # Retrieval
//
// [Search] scores a whole catalogue for each query and keeps the best items. It can add a
// bias to each item, restrict a query with a bit mask, and add terms to single items.
package layers
