package s3

import (
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

// largestPut is the most that S3 takes in one request. A killed upload of that kind leaves nothing behind.
var largestPut int64 = 5 << 30

// writerKey names the metadata by which a writer knows its own object.
const writerKey = "Transducer-Write"

// ErrConflict says that another writer came first.
var ErrConflict = errors.New("another command has written or deleted it since this one began, and it was left as it is")

// Claim is the right to replace one version of an object, or to make one that does not exist.
type Claim struct {
	client            *client
	name, bucket, key string
	etag              string // "" if there is none
}

// Claim checks that an object can be written. It is of the version that f sees.
func (f *FS) Claim(name string) (*Claim, error) {
	c := &Claim{name: name}
	c.bucket, c.key, _ = strings.Cut(name, "/")
	switch found, err := f.stat(name); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, pathError("write", name, err)
	case err == nil && found.folder:
		return nil, pathError("write", name, errors.New("this is a folder, not an object"))
	case err == nil:
		c.etag = found.etag
	}
	c.client, _ = f.client() // it has answered
	// Beginning an upload needs the right to write, and changes no object.
	upload, err := c.client.NewMultipartUpload(f.ctx, c.bucket, c.key, minio.PutObjectOptions{})
	if err != nil {
		return nil, pathError("write", name, c.client.explain(err))
	}
	c.abort(f.ctx, upload)
	return c, nil
}

func (c *Claim) abort(ctx context.Context, upload string) {
	_ = c.client.AbortMultipartUpload(context.WithoutCancel(ctx), c.bucket, c.key, upload) // what stays is no object
}

// Put stores the content whole, or else leaves the object as it is.
func (c *Claim) Put(ctx context.Context, content *io.SectionReader) error {
	if err := c.put(ctx, content); err != nil {
		return pathError("write", c.name, err)
	}
	return nil
}

func (c *Claim) put(ctx context.Context, content *io.SectionReader) error {
	// This spares an upload in vain, and narrows the race on a store that ignores conditions.
	switch now, err := c.client.StatObject(ctx, c.bucket, c.key, minio.StatObjectOptions{}); {
	case err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchKey:
		return c.client.explain(err)
	case now.ETag != c.etag:
		return ErrConflict
	}
	writer := rand.Text()
	options := minio.PutObjectOptions{UserMetadata: map[string]string{writerKey: writer}}
	var err error
	if content.Size() > largestPut {
		err = c.putParts(ctx, content, options)
	} else {
		options.DisableMultipart, options.SendContentMd5 = true, true
		_, err = c.client.Client.PutObject(ctx, c.bucket, c.key, content, content.Size(), c.conditional(options))
	}
	if err == nil {
		return nil
	}
	// If only the answer was lost, the retry was refused for the first attempt's sake.
	if now, _ := c.client.StatObject(ctx, c.bucket, c.key, minio.StatObjectOptions{}); now.UserMetadata[writerKey] == writer {
		return nil
	}
	if refusal := minio.ToErrorResponse(err); refusal.StatusCode == http.StatusPreconditionFailed || refusal.StatusCode == http.StatusConflict || refusal.Code == minio.NoSuchKey {
		return ErrConflict
	}
	return c.client.explain(err)
}

func (c *Claim) conditional(options minio.PutObjectOptions) minio.PutObjectOptions {
	if c.etag == "" {
		options.SetMatchETagExcept("*")
	} else {
		options.SetMatchETag(c.etag)
	}
	return options
}

// putParts stands in for the library's upload in parts, which leaves the condition out of the request that counts: the last.
func (c *Claim) putParts(ctx context.Context, content *io.SectionReader, options minio.PutObjectOptions) (err error) {
	count, size, _, err := minio.OptimalPartInfo(content.Size(), 0)
	if err != nil {
		return err
	}
	upload, err := c.client.NewMultipartUpload(ctx, c.bucket, c.key, options)
	if err != nil {
		return err
	}
	parts := make([]minio.CompletePart, count)
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i := range parts {
		start := int64(i) * size
		group.Go(func() (err error) {
			parts[i], err = c.putPart(sending, upload, i+1, io.NewSectionReader(content, start, min(size, content.Size()-start)))
			return err
		})
	}
	if err = group.Wait(); err == nil {
		_, err = c.client.CompleteMultipartUpload(ctx, c.bucket, c.key, upload, parts, c.conditional(minio.PutObjectOptions{}))
	}
	if err != nil {
		c.abort(ctx, upload)
	}
	return err
}

func (c *Claim) putPart(ctx context.Context, upload string, number int, content *io.SectionReader) (minio.CompletePart, error) {
	if err := ctx.Err(); err != nil {
		return minio.CompletePart{}, err
	}
	digest := md5.New()
	if _, err := io.Copy(digest, io.NewSectionReader(content, 0, content.Size())); err != nil {
		return minio.CompletePart{}, err
	}
	part, err := c.client.PutObjectPart(ctx, c.bucket, c.key, upload, number, content, content.Size(),
		minio.PutObjectPartOptions{Md5Base64: base64.StdEncoding.EncodeToString(digest.Sum(nil))})
	return minio.CompletePart{PartNumber: number, ETag: part.ETag}, err
}
