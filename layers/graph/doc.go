// Package graph turns a model into a fixed list of device launches. A [Builder] collects
// the model's ops in a gorgonia expression graph, differentiates it once, and lowers it to
// a [Plan], which a GPU replays as a CUDA graph. Package layers has ready-made ops.
//
// # Building a plan
//
// A [Value] stands for a matrix, and holds no data while the graph is built.
//
//  1. Declare what the host sends with [Builder.Input], and tensors that are already on
//     the device with [Builder.External] or [Builder.Parameter].
//  2. Add ops, by calling layers or [Builder.Apply].
//  3. Name the results with [Builder.Output]. To train, also call [Builder.Backward].
//  4. Call [Builder.Lower]. It drops the ops that nothing needs, places the values in an
//     [Arena], and reports the first error of any step before.
//
// # Running it
//
// For each batch, write the inputs into the slices that [Fill] returns, call [Plan.Start]
// and [Plan.Download], and read the outputs with [Row].
//
// A plan's shapes are fixed. To serve batches of different sizes, build it for a capacity
// and send the number of rows in use as an input, which [Shape.Live] names. [Capacity]
// rounds sizes so that few plans are needed, and a [Cache] keeps those that were used last.
//
// # Writing an op
//
// An [Op] lists the values that it reads and writes, and has a Launch function that calls
// the device. Launch gets each value's memory from its [Frame]. The plan reuses memory as
// soon as no later op lists a value, so In must name everything that Launch reads. An op
// that can be trained through also has a Backward function, which applies further ops.
//
// An op that is one norm, product or activation has a Link function instead of Launch. Where
// the device can fuse such ops, Lower joins neighbouring ones into a [kernels.Chain].
package graph
