"""Which epoch a read belongs to, whoever asks and in whichever process."""
