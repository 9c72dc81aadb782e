// Package mskiam logs in to Amazon MSK with IAM. It is a package of its own so
// that a service which does not use AWS does not link its SDK. Importing it
// makes the config's mechanism aws-msk-iam work:
//
//	import _ "github.com/inorder/inorder/consumer/kafkaio/mskiam"
//
// Credentials and the region then come from where the SDK looks by default.
package mskiam

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/segmentio/kafka-go/sasl"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
)

func init() {
	wire.MSKIAM = func() (sasl.Mechanism, error) {
		cfg, err := config.LoadDefaultConfig(context.Background())
		if err != nil {
			return nil, fmt.Errorf("aws-msk-iam: %w", err)
		}
		return Mechanism(cfg)
	}
}

// Mechanism signs each login with the credentials in cfg, whose region must be
// the cluster's. Give it to a kafkaio.Connection.
func Mechanism(cfg aws.Config) (sasl.Mechanism, error) {
	if cfg.Region == "" {
		return nil, errors.New("aws-msk-iam needs the cluster's region; set AWS_REGION")
	}
	if cfg.Credentials == nil {
		return nil, errors.New("aws-msk-iam needs credentials")
	}
	return wire.NewBearer(func(ctx context.Context) (string, error) {
		token, _, err := signer.GenerateAuthTokenFromCredentialsProvider(ctx, cfg.Region, cfg.Credentials)
		return token, err
	}, nil), nil
}
