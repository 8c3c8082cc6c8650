"""Values to bytes and back, without pickle. Decoding a reply is the trusted surface."""
