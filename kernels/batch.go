package kernels

// Batch says which rows of attention's tensors form each sequence, and which keys
// each query sees.
//
// A sequence has Lq queries and Lk keys: first those in its pages, then its rows of
// K and V. Key c has position c. The queries are the last positions, so query i has
// position r = i + Lk − Lq, which is negative where there are more queries than keys.
// With Mask.TopLeft they are the first instead: r = i.
type Batch struct {
	Queries Slots
	Keys    Slots // without Offsets, the same as Queries
	Pages   Pages
	Mask    Mask
	// Only, if not 0, limits the schedule to the operations that added to these Needs, and so saves the host's time.
	Only Needs
}

// Slots divides rows among sequences. Rows outside every slot are dead.
type Slots struct {
	// Offsets never fall: sequence b has the rows from Offsets[b] up to Offsets[b+1].
	Offsets []int32
	// Lengths is optional: only so many leading rows of each slot are used. The others
	// may hold anything in inputs, and are written as zero in outputs.
	Lengths []int32
}

// Pages lists the keys that lie in a [Cache]. The zero Pages lists none.
type Pages struct {
	// Sequence b has the first Lengths[b] rows of the pages IDs[Offsets[b]:Offsets[b+1]].
	// Page p starts at row p × Capacity.PageSize of the cache.
	Offsets, IDs, Lengths []int32
}

// Mask limits the keys that a query sees; the zero Mask hides none. A sequence
// is nc contexts, then its history, then nt targets from position h = Lk − nt on.
// The first rule that matches decides whether position r sees key c:
//
//  1. nc > 0, r < nc and c < h: seen. A context sees the whole history.
//  2. c lies outside the Window, or Causal is set and c > r: hidden.
//  3. r ≥ h, and c is a target of an earlier group than r's: hidden.
//  4. There are Spans, and none of the query's holds c: hidden.
//  5. Seen.
type Mask struct {
	Causal            bool
	TopLeft           bool // as PyTorch's is_causal; it excludes Contexts, Targets, Lookback and Pages
	Window            *Window
	Contexts, Targets []int32 // optional: nc and nt of each sequence, with nc + nt ≤ Lk
	TargetGroup       int     // targets that see each other; 0 is 1

	// Spans holds the same number of spans for each row of Q, used or not, up to the last
	// offset. They may be empty, overlap or pass the keys. They exclude Contexts and Targets.
	Spans []Span

	// Lookback replaces the rules above. It excludes Window, TargetGroup and Spans.
	Lookback *Lookback
}

// Unbounded is a side of a Window without a limit.
const Unbounded = -1

// Window shows position r the keys from r − Before to r + After, both included.
type Window struct {
	Before, After int
}

// Span is the keys from Start up to End.
type Span struct {
	Start, End int32
}

// Lookback is the mask of Meta's generative-recommenders, in which all contexts share
// one step of time, and so do all targets. With s = max(nc − 1, 0), top = Lk − s − nt
// and step(x) = min(max(x − s, 0), top), let Δ = step(r) − step(c), or its magnitude
// without Causal. Position r sees key c if
//
//	(r = c or Δ > 0) and (Steps = 0 or Δ ≤ Steps or (FullRows > 0 and step(r) ≥ top − FullRows))
//
// or if nc > 0, step(r) = 0 and step(c) < top. A negative position sees nothing.
type Lookback struct {
	Steps    int // max_attn_len
	FullRows int // min_full_attn_seq_len
}

// Capacity bounds the batches that one recorded operation can take.
type Capacity struct {
	Sequences     int
	Queries, Keys int // rows of Q, and of K and V
	// Longest bounds the keys of one sequence, cached ones included, and with Mask.TopLeft
	// its queries too. It may be 0, for no bound, without a cache or a dense bias.
	Longest int
	// LongestQueries bounds the queries of one sequence, unless it is 0. With both bounds, short sequences may take fewer launches.
	LongestQueries int
	// Spans is the most separate stretches of keys that a mask shows one query: 0 for
	// Causal and Window alone, 2 with Contexts, Targets or Lookback, or else the
	// number of Mask.Spans a row.
	Spans int
	// A cache has CacheRows rows, in pages of PageSize. A batch lists at most Pages of them.
	CacheRows, PageSize, Pages int
	// Backward says whether gradients will be asked for. They cannot be with a cache.
	Backward bool
}

// Schedule is a device's plan for attention over one batch.
type Schedule struct {
	Capacity Capacity
	Words    Tensor // I32 [1, ScheduleLen], starting with what AppendSchedule gave
	Needs    *Needs // optional: an operation adds to it when it is called or recorded
}

// Needs is the parts of a schedule that some operations read, in a device's own terms. They depend on no batch.
type Needs uint32

// NewSchedule plans a batch and uploads the plan. The caller frees Words.Buffer.
func NewSchedule(device Device, capacity Capacity, batch Batch) (Schedule, error) {
	plan, err := device.AppendSchedule(nil, capacity, batch)
	if err != nil {
		return Schedule{}, err
	}
	words, err := NewTensor(device, I32, 1, device.ScheduleLen(capacity))
	if err != nil {
		return Schedule{}, err
	}
	if err := Upload(device, words.SliceCols(0, len(plan)), plan); err != nil {
		words.Buffer.Free()
		return Schedule{}, err
	}
	return Schedule{Capacity: capacity, Words: words}, nil
}
