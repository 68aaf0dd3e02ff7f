"""The five-level HTM as a Flax module."""

from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from tcoh.models.htm import levels

Variables = dict[str, Any]


class HTM(nn.Module):
    """Hierarchical temporal memory for grey 32×32 frames in 0..1 (Maltoni and Lomonaco, section 4.2).

    The collection `params` holds what HSR can tune: `pcg2`, `pcg3` and `pcw`, whose columns are
    distributions over coincidences. `structure` holds the filters, coincidences and class prior. `init`
    fills both at random; `pretrain_htm` learns them from a stream.

    Attributes:
        classes: The number of classes.
        filters: Dilobe filters at level 1.
        lobe_scale: Multiplies the lobes' widths, which are 0.5 to 1.2 pixels.
        contrast_floor: ε, the response length below which a patch counts as blank.
        level2_coincidences: Prototypes of filter responses, shared by the 169 nodes.
        level2_groups: Temporal groups of each level-2 node.
        level2_sharpness: β of level 2's activations.
        level3_coincidences: Coincidences of each of the 9 nodes.
        level3_groups: Temporal groups of each level-3 node.
        level3_floor: The mass that a new group spreads over all coincidences, against 1 for its members.
        level3_sharpness: β of level 3's activations.
        message_floor: δ, added to level 2's messages so that one child cannot veto a coincidence.
        partial_fields: Whether level-3 nodes may attend to a part of their receptive field.
        partial_penalty: What a partial field costs, in nats.
        winners: How many coincidences of a level-3 node stay active.
        output_coincidences: Coincidences of the output node.
        output_sharpness: α, the exponent on level 3's messages.
    """

    classes: int
    filters: int = 50
    lobe_scale: float = 1.0
    contrast_floor: float = 0.15
    level2_coincidences: int = 256
    level2_groups: int = 32
    level2_sharpness: float = 8.0
    level3_coincidences: int = 1000
    level3_groups: int = 96
    level3_floor: float = 0.5
    level3_sharpness: float = 12.0
    message_floor: float = 0.01
    partial_fields: bool = True
    partial_penalty: float = 4.0
    winners: int = 16
    output_coincidences: int = 1000
    output_sharpness: float = 0.3

    def setup(self) -> None:
        level2_nodes, (level3_nodes, children) = len(levels.LEVEL1_CHILDREN), levels.LEVEL3_CHILDREN.shape
        self.pcg2 = self.param("pcg2", _columns, (level2_nodes, self.level2_coincidences, self.level2_groups))
        self.pcg3 = self.param("pcg3", _columns, (level3_nodes, self.level3_coincidences, self.level3_groups))
        self.pcw = self.param("pcw", _columns, (self.output_coincidences, self.classes))

        def fixed(name: str, draw: Any, *arguments: Any) -> Array:
            return self.variable("structure", name, lambda: draw(self.make_rng("params"), *arguments)).value

        shape2 = (self.level2_coincidences, self.filters)
        shape3 = (level3_nodes, self.level3_coincidences, children)
        output_shape = (self.output_coincidences, level3_nodes)
        self.bank = fixed("filter_bank", levels.dilobe_filters, self.filters, self.lobe_scale)
        self.patterns2 = fixed("coincidences2", nn.initializers.normal(self.filters**-0.5), shape2)
        self.patterns3 = fixed("coincidences3", jax.random.randint, shape3, 0, self.level2_groups)
        self.patterns4 = fixed("coincidences4", jax.random.randint, output_shape, 0, self.level3_groups)
        self.prior = fixed("class_prior", nn.initializers.constant(1 / self.classes), (self.classes,))

    def __call__(self, images: Float[Array, "time 32 32"]) -> Float[Array, "time classes"]:
        """Class posteriors, for each frame on its own."""
        return self.posteriors(self.output_activations(self.level3(self.level2(self.level1(images)))))

    def level1(self, images: Float[Array, "time 32 32"]) -> Float[Array, "time node filter"]:
        """Normalised filter responses."""
        chex.assert_shape(images, (None, levels.IMAGE_SIDE, levels.IMAGE_SIDE))
        return levels.filter_responses(jnp.asarray(images), self.bank, self.contrast_floor)

    def level2(self, responses: Float[Array, "time node filter"]) -> Float[Array, "time node group"]:
        """The messages that level 2 sends up, each a distribution over its groups."""
        return levels.level2(responses, self.patterns2, self.pcg2, self.level2_sharpness)

    def features(self, images: Float[Array, "time 32 32"]) -> Float[Array, "time feature"]:
        """For a memory: the square roots of level 2's messages, averaged over 4×4 windows of nodes."""
        messages = self.level2(self.level1(images))
        return jnp.sqrt(messages[:, levels.FEATURE_WINDOWS].mean(axis=2)).reshape(len(images), -1)

    def level3(self, messages: Float[Array, "time node group"]) -> levels.Winners:
        """The active coincidences of level 3."""
        return self.match_level3(messages, self.patterns3)

    @nn.nowrap
    def match_level3(self, messages: Float[Array, "time node group"], coincidences: Array) -> levels.Winners:
        """Level 3 with the given coincidences, for use before the module has variables."""
        penalty = self.partial_penalty if self.partial_fields else None
        log_messages = jnp.log(messages + self.message_floor)
        scores = levels.level3_scores(log_messages, coincidences, self.level3_sharpness, penalty)
        return levels.keep_winners(scores, self.winners)

    def output_activations(self, winners: levels.Winners) -> Float[Array, "coincidence time"]:
        """Pools level 3's coincidences into groups, and activates the output node's coincidences."""
        groups = levels.level3_groups(winners, self.pcg3)
        return levels.output_activations(groups, self.patterns4, self.output_sharpness)

    def posteriors(self, activations: Float[Array, "coincidence time"]) -> Float[Array, "time classes"]:
        """Turns the output node's activations into class posteriors."""
        return levels.normalise(levels.class_scores(activations, self.pcw, self.prior), axis=1)


def _columns(key: Array, shape: tuple[int, ...]) -> Array:
    """A random matrix, or stack of them, whose columns are distributions."""
    return levels.normalise(jax.random.exponential(key, shape) + 1e-3, axis=-2)
