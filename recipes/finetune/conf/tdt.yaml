model: nvidia/parakeet-tdt-0.6b-v3
max_minutes: 15
train_every: 6 # Every sixth training utterance: about half an hour.
test_every: 5 # 500 test utterances.
