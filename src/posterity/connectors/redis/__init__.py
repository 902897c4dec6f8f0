"""Consuming a Redis or Valkey stream."""
