package s3

import (
	"io"
	"runtime"
)

// One connection to S3 carries far less than the cores can parse. So a reader that has come some way through an
// object gets the next blocks over several at once.
const (
	blockBytes     = 4 << 20
	maxBlocksAhead = 8
)

// block is a part of an object that is being fetched for Read.
type block struct {
	buffer, unread []byte
	err            error
	arrived        chan struct{}
}

// sequence is the state of Read.
type sequence struct {
	fetched int64 // the offset after the last block
	blocks  []*block
	spare   []byte
}

func (o *object) Read(p []byte) (int, error) {
	s := &o.sequence
	if s.fetched < blockBytes { // it may want only a look at the start, as of Parquet
		n, err := o.ReadAt(p, s.fetched)
		s.fetched += int64(n)
		return n, err
	}
	for s.fetched < o.info.size && len(s.blocks) < min(2*runtime.GOMAXPROCS(0), maxBlocksAhead) {
		s.blocks = append(s.blocks, o.fetch(s.fetched, s.spare))
		s.fetched, s.spare = s.fetched+blockBytes, nil
	}
	if len(s.blocks) == 0 {
		return 0, io.EOF
	}
	next := s.blocks[0]
	if <-next.arrived; next.err != nil {
		return 0, next.err
	}
	n := copy(p, next.unread)
	if next.unread = next.unread[n:]; len(next.unread) == 0 {
		s.blocks, s.spare = s.blocks[1:], next.buffer
	}
	return n, nil
}

func (o *object) fetch(offset int64, buffer []byte) *block {
	if buffer == nil {
		buffer = make([]byte, blockBytes)
	}
	b := &block{buffer: buffer, unread: buffer[:min(blockBytes, o.info.size-offset)], arrived: make(chan struct{})}
	go func() {
		defer close(b.arrived)
		s := &stream{offset: offset}
		defer s.close()
		b.err = o.readFull(s, b.unread)
	}()
	return b
}
