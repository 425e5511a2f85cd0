"""The paper's CNN-BiLSTM."""
