"""SB3's SAC and TD3 updates with the backward pass written out, for the CPU.

From the bottom up: `products` picks a kernel for each matrix product, `ensemble` runs networks
forwards and backwards, `adam` steps its weights, `critics` is the half of an update that all
agents share, `updates` adds each agent's own half, and `algorithms` puts those into SB3's
classes wherever `coverage` allows.

Everything reads and writes SB3's own float32 modules and optimizers. Nothing is kept from one
update to the next, so weights may be loaded, changed or saved at any time.
"""
