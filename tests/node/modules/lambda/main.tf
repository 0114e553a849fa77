# Ships a function's code in the usual way: the plan writes a zip file, and the apply uploads it.
terraform {
  required_providers {
    archive = { source = "hashicorp/archive" }
    aws     = { source = "hashicorp/aws" }
  }
}

variable "role" {
  type = string
}

variable "answer" {
  type = number
}

data "archive_file" "code" {
  type        = "zip"
  output_path = "${path.module}/build/code.zip"

  source {
    filename = "index.py"
    content  = "def handler(event, context):\n    return ${var.answer}\n"
  }
}

resource "aws_lambda_function" "this" {
  function_name    = "answer"
  role             = var.role
  runtime          = "python3.13"
  handler          = "index.handler"
  filename         = data.archive_file.code.output_path
  source_code_hash = data.archive_file.code.output_base64sha256
}

output "code_hash" {
  value = data.archive_file.code.output_base64sha256
}
