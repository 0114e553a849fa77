database:
  connectionLimit: 10

maintenance:
  image: postgres:18
  schedule: "0 3 * * *"
