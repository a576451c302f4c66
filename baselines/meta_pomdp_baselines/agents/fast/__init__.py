"""SB3's SAC and TD3 updates with the backward pass written out, for the CPU.

From the bottom up: `products` picks a kernel for each matrix product, `ensemble` runs networks
forwards and backwards, `adam` steps their weights, and `batches` reads the replay buffer.
`critics` is the half of an update that all agents share, `updates` adds each agent's own half,
and `algorithms` puts those into SB3's classes wherever `coverage` allows.

Everything reads and writes SB3's own float32 modules and optimizers. No value is carried from one
update to the next, so weights may be loaded, changed or saved at any time.

A step's data overflows the processor's cache, so its code is fetched afresh each step. A kernel
that wins a timing loop can therefore lose here, if it is one more kernel: time whole steps.
"""
