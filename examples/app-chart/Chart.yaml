apiVersion: v2
name: app-chart
description: An application that claims its own database, and a nightly job that uses it.
version: 0.1.0
