import torch
from torch import nn

from model import Encoder

encoder, critic = Encoder(), nn.Linear(16, 1)
encoder_optimizer = torch.optim.Adam(encoder.parameters())
critic_optimizer = torch.optim.Adam(critic.parameters())

for step in range(10):
    code = encoder(torch.randint(100, (8, 5)), torch.ones(8, 5))
    encoder_loss = -critic(code).mean()

    critic_optimizer.zero_grad()
    critic(code.detach()).mean().backward()
    critic_optimizer.step()

    encoder_optimizer.zero_grad()
    encoder_loss.backward()
    encoder_optimizer.step()
