"""How far the classifier should follow the beliefs, and how far it should stay with the labels."""

import jax
import jax.numpy as jnp

from tcoh.arrays import matmul
from tcoh.methods.sst_p.algebra import TINY, mean, squares
from tcoh.methods.sst_p.frames import class_means


@jax.jit
def trust_of(frames, places, graph, prior, beliefs, settings):
    w, K = frames.weights, beliefs.shape[1]
    shares = beliefs - places.around(beliefs)
    near = graph.nearest
    n = len(w)
    videos = jnp.cumsum(~frames.follows)
    apart = (w[near] > 0) & ((abs(near - jnp.arange(n)[:, None]) > 3) | (videos[near] != videos[:, None]))
    apart &= jnp.cumsum(apart, axis=1) <= 8
    theirs = (shares[near] * apart[..., None]).sum(axis=1) / (apart.sum(axis=1, keepdims=True) + TINY)
    half = lambda v: (places.around(v) + mean(v, w)) / 2
    vy = half(squares(shares))
    coherence = half((shares * theirs).sum(axis=1)) / (half(squares(shares) * apart.any(axis=1)) + TINY)
    means = class_means(graph.points, frames.votes)
    expected = matmul(shares, means)
    g2 = half((expected * graph.points).sum(axis=1)) / (half(squares(expected)) + TINY)
    fam = 1 - places.around(prior.variances)
    fs = prior.scores - places.around(prior.scores)
    agree = half((shares * fs).sum(axis=1)) / (vy + TINY)
    return dict(
        coh=coherence,
        g2=g2,
        fam=fam,
        vy=vy,
        agree=agree,
        v=prior.variances,
        fm=places.around(prior.scores),
        fs=places.around(squares(fs)),
        var=half(squares(graph.points)),
        lab=squares(means).mean() + 0 * w,
    )
