package wire

import (
	"crypto/tls"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"
)

// Code returns the error that a response's error code stands for, or nil.
func Code(code int16) error {
	// Either permission on a topic, and Read on a group, implies Describe.
	switch err := kafka.Error(code); err {
	case 0:
		return nil
	case kafka.TopicAuthorizationFailed:
		return fmt.Errorf("a consumer needs the permission Read on the topic, and a publisher Write: %w", err)
	case kafka.GroupAuthorizationFailed:
		return fmt.Errorf("a consumer needs the permission Read on its group: %w", err)
	default:
		return err
	}
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error as one that trying again will not cure.
func Permanent(err error) error { return permanent{err} }

// Retriable reports whether a request that failed with err may work later.
// Trouble with the network always may.
func Retriable(err error) bool {
	var code kafka.Error
	switch {
	case errors.As(err, new(permanent)), errors.As(err, new(*tls.CertificateVerificationError)):
		return false
	case errors.As(err, &code):
		return code.Temporary() || code == kafka.Unknown ||
			code == kafka.BrokerNotAvailable || code == kafka.ReplicaNotAvailable
	}
	return true
}
