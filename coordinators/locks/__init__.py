"""Redis locks round a saga, and the fencing that makes them safe."""
