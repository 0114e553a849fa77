# Stands in for what the modules would return: `claimform render --outputs`.
network:
  subnet_ids: [subnet-a, subnet-b]
database:
  host: orders.db.example.com
  password: p@ss/word
