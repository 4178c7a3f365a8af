package main

import (
	"context"
	"strings"

	"github.com/transducer/transducer/cmd/infer/internal/s3"
	"github.com/transducer/transducer/internal/mounts"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

func isRemote(path string) bool { return strings.HasPrefix(path, s3.Scheme) }

// anywhere opens the machine's files and S3's objects. An object stays the version that it first saw.
func anywhere(ctx context.Context) mounts.Table { return mounts.Table{s3.Scheme: s3.Pinned(ctx)} }

func readModel(ctx context.Context, path string) (*model.Snapshot, error) {
	return readModelFrom(anywhere(ctx), path)
}

func readModelFrom(files mounts.Table, path string) (*model.Snapshot, error) {
	if files.Has(path) {
		return model.ReadFS(files, path)
	}
	return model.Read(path)
}

func loadModel(ctx context.Context, path string, options model.Options) (*model.Model, error) {
	snapshot, err := readModel(ctx, path)
	if err != nil {
		return nil, err
	}
	return snapshot.Open(options)
}

// readTables calls a reader of package dataset. The paths may be - or in S3, where no shell has expanded their wildcards.
func readTables[T any](ctx context.Context, read func(context.Context, []string, dataset.Options) (*T, error), paths []string, options dataset.Options) (*T, error) {
	store := s3.Pinned(ctx)
	options.Mounts = mounts.Table{s3.Scheme: store}
	var expanded []string
	for _, path := range withStdin(paths) {
		if !isRemote(path) {
			expanded = append(expanded, path)
			continue
		}
		names, err := store.Expand(strings.TrimPrefix(path, s3.Scheme))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			expanded = append(expanded, s3.Scheme+name)
		}
	}
	return read(ctx, expanded, options)
}
