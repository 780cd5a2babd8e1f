from torch import nn

from layers import stage


class Encoder(nn.Module):
    def __init__(self, vocabulary=100, width=16):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        self.body = stage(width)

    def forward(self, tokens, mask):
        mask = mask.to(next(self.parameters()).dtype)
        hidden = self.embed(tokens) * mask[..., None]
        out = self.body(hidden)
        out += hidden
        return out.mean(dim=1)
